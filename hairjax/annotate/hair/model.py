"""Storing, loading and running the facial-hair network."""

import dataclasses
import functools
import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import safetensors
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Bool, Float32, UInt8

from hairjax.annotate.hair.network import HairNetwork
from hairjax.crops import CROP, as_crops, map_batches
from hairjax.data.hair_rule import shows_hair
from hairjax.errors import HairjaxError
from hairjax.files import atomic, refuse_newer

BUILT_IN = Path(__file__).with_name("weights.safetensors")
FORMAT_VERSION = 2
_VERSION_KEY = "hairjax_hair_format"
_SPECK = 30  # Pixels.
_BATCH = 16  # One shape, so one compilation, and small enough for the CPU's cache.

Variables = dict[str, Any]


class HairPrediction(NamedTuple):
    """Probabilities for each face, and its facial-hair pixels.

    The first three are NaN where the model cannot tell, which no threshold makes CS or FH.
    """

    no_beard: Float32[np.ndarray, " n"]
    no_mustache: Float32[np.ndarray, " n"]
    shadow: Float32[np.ndarray, " n"]
    male: Float32[np.ndarray, " n"]
    mask: Bool[np.ndarray, "n 112 112"]

    @property
    def cannot_tell(self) -> Bool[np.ndarray, " n"]:
        return np.isnan(self.no_beard)


def _likeliest(logits: Float32[Array, "112 112"]) -> Bool[Array, "112 112"]:
    """The pixels that are likely hair or, if they are a speck, those near the highest logit."""
    is_speck = (logits > 0).sum() < _SPECK
    return logits > jnp.where(is_speck, jnp.minimum(0, logits.max() - 1), 0)


@jax.jit
def _predict(
    variables: Variables, images: UInt8[Array, "n 112 112 3"]
) -> tuple[Float32[Array, "n 5"], Bool[Array, "n 112 112"]]:
    # A GPU would otherwise round to TF32, and label borderline faces unlike a CPU.
    with jax.default_matmul_precision("float32"):
        outputs: Any = HairNetwork().apply(variables, images.astype(jnp.float32))
    return jax.nn.sigmoid(outputs.attribute_logits), jax.vmap(_likeliest)(outputs.mask_logits)


@dataclasses.dataclass(frozen=True)
class HairModel:
    """The network's weights, with a hash of them to key stored results by."""

    variables: Variables = dataclasses.field(repr=False)
    fingerprint: str

    def predict(
        self, images: UInt8[np.ndarray, "n 112 112 3"], *, every_mask: bool = False
    ) -> HairPrediction:
        """Annotate aligned RGB faces.

        A mask is empty where the rule, at the paper's threshold, sees no hair. With `every_mask`
        none is: each has the face's likeliest pixels, for a caller that decides the labels itself.
        """
        predict = functools.partial(_predict, self.variables)
        probabilities, masks = map_batches(predict, as_crops(images), size=_BATCH)
        *hair, male, hidden = probabilities.T
        no_beard, no_mustache, shadow = np.where(hidden > 0.5, np.nan, hair)
        if not every_mask:
            masks[~shows_hair(no_beard, no_mustache)] = False
        return HairPrediction(no_beard, no_mustache, shadow, male, masks)


def save_hair_model(path: Path, variables: Variables) -> None:
    """Write a `HairNetwork`'s variables, with the kernels in half precision."""
    tensors = {
        name: np.ascontiguousarray(value, np.float16 if value.ndim > 1 else np.float32)
        for name, value in flatten_dict(variables, sep="/").items()
    }
    with atomic(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(tensors, {_VERSION_KEY: str(FORMAT_VERSION)}))


def load_hair_model(path: str | Path | None = None) -> HairModel:
    """Load the built-in model, or a file that `python -m hair_training` wrote."""
    path = BUILT_IN if path is None else Path(path)
    if not path.is_file():
        raise HairjaxError(f"{path} is not a file: give the path of a facial-hair model")
    unusable = HairjaxError(
        f"{path} is damaged or is not a facial-hair model: give a file that hair_training wrote"
    )
    try:
        with safetensors.safe_open(path, "numpy") as file:
            version = int((file.metadata() or {})[_VERSION_KEY])
            tensors = {name: file.get_tensor(name).astype(np.float32) for name in file.keys()}  # noqa: SIM118
        if version == 1:
            tensors |= _never_hidden(tensors)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise unusable from None
    refuse_newer(path, version, FORMAT_VERSION)
    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    if shapes != variable_shapes() or not all(np.isfinite(t).all() for t in tensors.values()):
        raise unusable
    variables = jax.device_put(unflatten_dict(tensors, sep="/"))
    return HairModel(variables, hashlib.sha256(path.read_bytes()).hexdigest()[:16])


def _never_hidden(tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Format 1's last layer, with the output that it lacks always off."""
    kernel, bias = "params/attributes/kernel", "params/attributes/bias"
    return {
        kernel: np.pad(tensors[kernel], [(0, 0), (0, 1)]),
        bias: np.pad(tensors[bias], (0, 1), constant_values=-30),
    }


def variable_shapes() -> dict[str, tuple[int, ...]]:
    """The name and shape of every tensor in a model file."""
    variables = jax.eval_shape(
        lambda: HairNetwork().init(jax.random.key(0), jnp.zeros((1, CROP, CROP, 3)))
    )
    return {name: value.shape for name, value in flatten_dict(variables, sep="/").items()}
