"""Opening and checking all that a training run reads, before anything is written or compiled."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from hairjax.config import DEFAULT_TEST_SETS, Config, Data, Eval, Validation
from hairjax.data import Dataset, open_dataset
from hairjax.data.alignment_check import require_aligned
from hairjax.data.designs import apply_design
from hairjax.errors import HairjaxError
from hairjax.inference.loading import fingerprint, load_weights
from hairjax.inference.published.weights import Weights
from hairjax.spelling import refuse_case_twins

logger = logging.getLogger(__name__)


HASHED_IMAGES = 20_000
"""How many training images count by their bytes in a run's identity. The rest count by size."""


class Rows(NamedTuple):
    """A dataset as it was opened, the conditions of a config, and the rows that meet them."""

    whole: Dataset
    where: tuple[str, ...]
    chosen: Dataset


def fingerprints(
    config: Config,
    dataset: Dataset,
    donors: Dataset | None,
    start: Weights | None,
    stored: Mapping[str, Any],
) -> dict[str, Any]:
    """What a run reads, known by its contents so that it may move, and by no unused column.

    An input that `stored` knows by an earlier kind of fingerprint keeps that one.
    """

    def of(name: str, rows: Dataset, *scope: Any) -> str:
        is_known = stored.get(name) and rows.has_fingerprint(stored[name], *scope)
        return stored[name] if is_known else rows.fingerprint(*scope)

    columns = ["subject"]
    if config.design.kind != "none":
        columns += ["sex", "hair"]
    elif any(view.probability and view.population == "male" for view in config.views):
        columns += ["sex"]
    return {
        "dataset": of("dataset", dataset, HASHED_IMAGES, columns),
        "donor pool": donors and of("donor pool", donors, None, ()),
        "starting model": start and fingerprint(start.variables),
    }


def open_start(config: Config) -> Weights | None:
    model, backbone = config.model, config.code.backbone
    if not model.init:
        return None
    return load_weights(model.init, model.init_color, backbone, pixels=model.init_pixels)


def open_source(config: Data) -> Dataset:
    """The rows that training may use, before a design narrows them."""
    return choose_rows(open_path("data.path", config.path), config).chosen


def refuse_unfit(config: Config, dataset: Dataset, donors: Dataset | None) -> None:
    """The checks of a new run. One that has begun must be able to resume."""
    refuse_case_twins(dataset.manifest["subject"], "subjects", dataset.source)
    is_apart = donors is not None and donors.source != dataset.source
    for each in (dataset, donors)[: 1 + is_apart]:
        if each is not None and not config.run.assume_aligned:
            require_aligned(each, "--run.assume_aligned True")


def choose_training_set(config: Config, source: Dataset) -> Dataset:
    dataset = source
    if config.design.kind != "none":
        dataset = apply_design(dataset, config.design, config.seed)
    if len(dataset) < config.optim.batch_size:
        raise HairjaxError(
            f"{dataset.source} has {len(dataset):,} images to train on, fewer than one batch: "
            f"lower optim.batch_size from {config.optim.batch_size}"
        )
    return dataset


def open_test_set(config: Eval) -> Rows | None:
    if config.path is None:
        return None
    if config.path in DEFAULT_TEST_SETS and not Path(config.path).exists():
        logger.warning(
            f"There is no test set at {config.path}, so the evaluation is skipped. Name one with "
            "--eval.path, now or in a second run of the same command."
        )
        return None
    return choose_rows(open_path("eval.path", config.path), config)


def open_path(field: str, path: str) -> Dataset:
    try:
        return open_dataset(path)
    except HairjaxError as error:
        raise HairjaxError(f"--{field}: {error}", "bad_dataset", field=field, cause=error) from None


def choose_rows(whole: Dataset, rows: Data | Eval | Validation) -> Rows:
    of_split: tuple[str, ...] = ()
    if rows.split is not None and "split" in whole.manifest:
        splits = sorted(whole.manifest["split"].unique())
        of_split = tuple(f"split={name}" for name in splits if name.lower() == rows.split.lower())
        if not of_split and any(splits):
            raise HairjaxError(
                f"{whole.source} has no image of split {rows.split!r}: set "
                f"--{type(rows).__name__.lower()}.split to one of {splits[:8]}, or to None for all "
                "images"
            )
    dataset = whole.where(of_split)
    if of_split:
        logger.info(f"{whole.source}: {len(dataset):,} of {len(whole):,} images are {of_split[0]}")
    return Rows(whole, of_split + rows.where, dataset.where(rows.where))


@contextlib.contextmanager
def flags_of(section: str) -> Iterator[None]:
    """Have an audit's refusal name the config's fields, and not the flags of `evaluate`."""
    try:
        yield
    except HairjaxError as error:
        message = str(error).replace("--insist", f"--{section}.insist")
        message = message.replace("--all-men", f"--{section}.all_men True")
        raise HairjaxError(message, error.kind, **error.fields) from None
