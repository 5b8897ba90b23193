"""What a training run is told. The defaults are the paper's recipe."""

import dataclasses
import math
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, get_origin

import typeguard

from hairjax.errors import HairjaxError
from hairjax.pixels import Pixels

Region = Literal["donor", "own", "mustache", "mustache_beard"]
Fill = Literal["donor", "blended", "noise"]

PATH_FIELDS = ("data.path", "augment.donor_path", "model.init", "eval.path")
DEFAULT_TEST_SETS = ("data/morph", "data/lfw")
"""Where the shipped configs look. If such a folder is absent, the evaluation is skipped."""


def _within(low: float, high: float = math.inf, *, default: Any) -> Any:
    """A field whose number, or every number of whose tuple, must lie in [low, high]."""
    return dataclasses.field(default=default, metadata={"range": (low, high)})


class _Section:
    """Takes a list or one string where a tuple is asked for, and a `Path` for a string."""

    def __post_init__(self) -> None:
        def plain(value: Any) -> Any:
            return os.fspath(value) if isinstance(value, os.PathLike) else value

        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value = plain(getattr(self, field.name))
            if get_origin(field.type) is tuple and isinstance(value, str | list | tuple):
                value = (value,) if isinstance(value, str) else tuple(map(plain, value))
            object.__setattr__(self, field.name, value)


@dataclasses.dataclass(frozen=True)
class Data(_Section):
    """The training set."""

    path: str = "data/casia"
    """A manifest, a dataset folder, a folder per identity, or a packed set."""
    split: str | None = "train"
    """The rows to keep, if the manifest has a `split` column. None keeps all."""
    where: tuple[str, ...] = ()
    """Further COLUMN=VALUE conditions."""


@dataclasses.dataclass(frozen=True)
class Design(_Section):
    """A hair-controlled subset of the training set (the paper's Section 4)."""

    kind: Literal["none", "across", "within"] = "none"
    """Across subjects, each man has one hairstyle. Within subjects, each has a mix."""
    clean_shaven: int = _within(0, default=6)
    """Across: the number of clean-shaven men. Within: each man's clean-shaven images."""
    men: int = _within(1, default=5000)
    women: int = _within(0, default=5000)
    images: int = _within(1, default=12)
    """Per subject. A man is eligible with this many CS images and this many FH images."""
    pool_seed: int = _within(0, default=0)
    """Decides the pool of people and images, which all levels and seeds of a study share."""


@dataclasses.dataclass(frozen=True)
class Model(_Section):
    """The backbone."""

    depth: Literal[10, 18, 34, 50, 101] = 50
    """IR-50 is AdaFace's "ResNet-50". IR-10 has one block in each stage."""
    widths: tuple[int, int, int, int] = _within(1, default=(64, 128, 256, 512))
    """Channels of the four stages."""
    embedding_size: int = _within(2, default=512)
    dropout: float = _within(0, 0.99, default=0.4)
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the trunk. "auto" is bfloat16 on an accelerator that has it, and float32 elsewhere."""
    init: str | None = None
    """A run folder or published checkpoint to start from. It decides the architecture."""
    init_color: Literal["rgb", "bgr"] | None = None
    """The colour order of `init`, where its file does not tell."""
    init_pixels: Pixels | None = None
    """Likewise, its range of pixels."""


@dataclasses.dataclass(frozen=True)
class Head(_Section):
    """The margin loss."""

    kind: Literal["adaface", "arcface", "cosface"] = "adaface"
    margin: float | None = _within(0, 1.5, default=None)
    """None is the published value: 0.5 for ArcFace, 0.4 for the others."""
    scale: float = _within(1e-3, default=64.0)
    adaptivity: float = _within(0, default=0.333)
    """AdaFace's h: how strongly an embedding's norm moves its margin."""
    averaging: float = _within(0, 1, default=0.01)
    """The weight of each batch in AdaFace's running norm statistics."""
    sample_rate: float = _within(0.001, 1, default=1.0)
    """Partial FC: the share of the classes outside a batch that its softmax takes in."""


@dataclasses.dataclass(frozen=True)
class Optim(_Section):
    """SGD with a linear warm-up, then polynomial decay."""

    batch_size: int = _within(2, default=128)
    """Over all devices together."""
    epochs: int = _within(1, default=30)
    warmup_epochs: float = _within(0, default=3.0)
    steps: int | None = _within(1, default=None)
    """Squeeze the whole schedule, warm-up included, into this many steps."""
    learning_rate: float = _within(0, default=0.1)
    power: float = _within(0, default=2.0)
    momentum: float = _within(0, 1, default=0.9)
    weight_decay: float = _within(0, default=5e-4)
    """On everything but BatchNorm."""


@dataclasses.dataclass(frozen=True)
class Augment(_Section):
    """Facial-hair augmentation (region × fill × population × probability), then the usual steps."""

    probability: float = _within(0, 1, default=0.0)
    """That an eligible image is changed, each time it is seen. 0 turns hair augmentation off."""
    region: Region = "mustache_beard"
    """A donor's warped mask, the image's own mask, or an area bounded by landmarks."""
    fill: Fill = "noise"
    """The donor's warped pixels; his hair alone, over the face's own skin; or random pixels."""
    population: Literal["male", "all"] = "all"
    donor_path: str | None = None
    """A dataset with masks and landmarks. None takes donors from `data.path`."""
    donor_count: int = _within(1, default=2500)
    donor_seed: int = _within(0, 2**31 - 1, default=0)
    """Decides the pool, where more than `donor_count` faces qualify."""
    donor_min_area: float = _within(0, 1, default=0.15)
    """The share of the crop that a donor's mask must exceed."""
    flip: float = _within(0, 1, default=0.5)
    """The probability of a horizontal flip."""
    crop: float = _within(0, 1, default=0.0)
    """The probability of AdaFace's crop, which blackens all but a box."""
    low_resolution: float = _within(0, 1, default=0.0)
    """The probability of AdaFace's shrinking and enlarging."""
    color: float = _within(0, 1, default=0.0)
    """The probability of AdaFace's change of brightness, contrast and saturation."""

    @property
    def needs_donors(self) -> bool:
        return self.probability > 0 and (self.region == "donor" or self.fill != "noise")

    @property
    def needs_landmarks(self) -> bool:
        return self.probability > 0 and (self.region != "own" or self.fill != "noise")

    @property
    def needs_masks(self) -> bool:
        return self.probability > 0 and self.region == "own"


@dataclasses.dataclass(frozen=True)
class Eval(_Section):
    """The audit that follows training."""

    path: str | None = "data/morph"
    """The test set. None skips the audit."""
    split: str | None = "test"
    """The rows to keep, if the manifest has a `split` column. None keeps all."""
    where: tuple[str, ...] = ()
    """Further COLUMN=VALUE conditions."""
    flip: bool = True
    """Add the embedding of the mirrored image."""
    dprime_only: bool = False
    """Skip the pass over all pairs, and so the error rates."""
    all_men: bool = False
    """Everyone in the test set is a man, so it needs no `sex` column."""
    insist: tuple[Literal["trained", "alignment", "copies"], ...] = ()
    """The checks of the audit to overrule, as `hairjax evaluate --insist` does."""


@dataclasses.dataclass(frozen=True)
class Validation(_Section):
    """What is measured while training. It leaves the weights alone, and may change on a resume."""

    paths: tuple[str, ...] = ()
    """A verification .bin gives its accuracy. Any other dataset gives d′ by pair type."""
    pairs: tuple[str, ...] = ()
    """Pair lists in LFW's format, for their accuracy. Their images are in one of `paths`."""
    split: str | None = "validation"
    """The rows for d′. A manifest that has no validation split gives its test split."""
    where: tuple[str, ...] = ()
    """Further COLUMN=VALUE conditions on those rows."""
    all_men: bool = False
    """As `eval.all_men`, of these sets."""
    insist: tuple[Literal["trained", "alignment", "copies"], ...] = ()
    """As `eval.insist`."""
    every: int | None = _within(1, default=None)
    """Steps between validations. None is a tenth of the run, and at most 5,000."""


@dataclasses.dataclass(frozen=True)
class Run(_Section):
    """Settings that leave the result alone, and so may change between resumes."""

    workers: int = _within(0, default=0)
    """Loader processes. 0 decodes in threads of the main process."""
    checkpoint_every: int | None = _within(1, default=None)
    """Steps between checkpoints. None is a tenth of the run, and at most 5,000."""
    stop_after: int | None = _within(1, default=None)
    """Save and stop at this step, leaving the run to be resumed."""
    hosts: int = _within(1, default=1)
    """How many processes share this run."""
    host_index: int | None = _within(0, default=None)
    """Which of them this is. Slurm and Open MPI supply it."""
    coordinator: str | None = None
    """ADDRESS:PORT of the first of them. Slurm and Open MPI 4 supply it."""
    assume_aligned: bool = False
    """Train on images and donors that do not look like aligned faces."""


@dataclasses.dataclass(frozen=True, eq=False)
class Custom:
    """Your own code in a run. A run knows it by `name` alone, so rename it when it changes."""

    name: str
    augment: Callable | None = None
    """`(key, face) -> image`, for one row of `Faces`. It follows the hair and precedes the flip."""
    loss: Callable | None = None
    """`(LossInputs) -> {name: scalar}`. Each term is added to the margin loss, and logged."""
    second_view: Mapping[str, Any] | None = None
    """Has `loss` see each image again, augmented with these changes to the fields of `augment`."""
    backbone: Any = None
    """A Flax module of `(uint8 images, train) -> embeddings`, in place of the IR network."""
    optimizer: Callable | None = None
    """`(learning-rate schedule) -> optax.GradientTransformation`, in place of SGD."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise HairjaxError("Custom needs a name, which tells its runs from all others")
        if self.second_view is not None and self.loss is None:
            raise HairjaxError("only Custom's `loss` reads a second_view: give one, or drop it")
        if any(name.startswith("donor_") for name in self.second_view or ()):
            raise HairjaxError("both views share their donors: set the donor_ fields in `augment`")


NO_CODE = Custom("none")


@dataclasses.dataclass(frozen=True)
class Config:
    """One training run."""

    seed: int = _within(0, 2**31 - 1, default=0)
    """Decides the initial weights, the batches, the augmentation and the dropout."""
    data: Data = Data()
    design: Design = Design()
    model: Model = Model()
    head: Head = Head()
    optim: Optim = Optim()
    augment: Augment = Augment()
    eval: Eval = Eval()
    run: Run = Run()
    custom: Custom | None = None
    validation: Validation = Validation()

    @property
    def code(self) -> Custom:
        return self.custom or NO_CODE

    @property
    def views(self) -> list[Augment]:
        """How each image is augmented: once, or twice for a loss that compares the two."""
        if self.code.second_view is None:
            return [self.augment]
        changes = {f"augment.{name}": value for name, value in self.code.second_view.items()}
        return [self.augment, self.override(changes).augment]

    def override(self, changes: dict[str, Any]) -> "Config":
        """A copy with some fields changed: `config.override({"optim.epochs": 5, "seed": 1})`."""
        config, names = self, flatten(self)
        for name, value in changes.items():
            if name not in names:
                raise HairjaxError(f"unknown config field {name}: --help lists the fields")
            section, _, field = name.partition(".")
            if field:
                value = dataclasses.replace(getattr(config, section), **{field: value})
            config = dataclasses.replace(config, **{section: value})
        return config


def flatten(config: Any) -> dict[str, Any]:
    """Every value of a nested config, by its dotted name."""
    return {name: value for name, _, value in _leaves(config)}


def check(config: Config) -> None:
    """Refuse values of the wrong type or outside their range, which a config file can hold."""
    for name, field, value in _leaves(config):
        if not _is_of_type(value, field.type):
            expected = field.type.__name__ if isinstance(field.type, type) else field.type
            raise HairjaxError(
                f"{name} is {value!r}: it must be {str(expected).replace('typing.', '')}"
            )
        if "range" in field.metadata and value is not None:
            low, high = field.metadata["range"]
            numbers = value if isinstance(value, tuple) else (value,)
            if not all(low <= number <= high and math.isfinite(number) for number in numbers):
                bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
                raise HairjaxError(f"{name} is {value}: it must be {bounds}")
    for view in config.views[1:]:
        check(Config(augment=view))
    if config.optim.warmup_epochs > config.optim.epochs:
        raise HairjaxError(
            f"the warm-up of {config.optim.warmup_epochs:g} epochs outlasts the run's "
            f"{config.optim.epochs}: lower optim.warmup_epochs"
        )


def _leaves(config: Any, prefix: str = "") -> Iterator[tuple[str, dataclasses.Field, Any]]:
    for field in dataclasses.fields(config):
        value = getattr(config, field.name)
        if dataclasses.is_dataclass(value) and type(value) is field.type:
            yield from _leaves(value, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field, value


def _is_of_type(value: Any, annotation: Any) -> bool:
    try:
        typeguard.check_type(value, annotation)
    except typeguard.TypeCheckError:
        return False
    return True
