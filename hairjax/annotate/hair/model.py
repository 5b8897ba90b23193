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
from hairjax.errors import HairjaxError
from hairjax.files import atomic, refuse_newer

BUILT_IN = Path(__file__).with_name("weights.safetensors")
FORMAT_VERSION = 1
_VERSION_KEY = "hairjax_hair_format"
_CLEAN_FROM = 0.7  # The paper's threshold.
_BATCH = 16  # One shape, so one compilation, and small enough for the CPU's cache.

Variables = dict[str, Any]


class HairPrediction(NamedTuple):
    """Probabilities for each face, and its facial-hair pixels."""

    no_beard: Float32[np.ndarray, " n"]
    no_mustache: Float32[np.ndarray, " n"]
    shadow: Float32[np.ndarray, " n"]
    male: Float32[np.ndarray, " n"]
    mask: Bool[np.ndarray, "n 112 112"]


@jax.jit
def _predict(
    variables: Variables, images: UInt8[Array, "n 112 112 3"]
) -> tuple[Float32[Array, "n 4"], Bool[Array, "n 112 112"]]:
    # A GPU would otherwise round to TF32, and label borderline faces unlike a CPU.
    with jax.default_matmul_precision("float32"):
        outputs: Any = HairNetwork().apply(variables, images.astype(jnp.float32))
    probabilities = jax.nn.sigmoid(outputs.attribute_logits)
    has_hair = probabilities[:, :2].min(axis=1) < _CLEAN_FROM
    return probabilities, (outputs.mask_logits > 0) & has_hair[:, None, None]


@dataclasses.dataclass(frozen=True)
class HairModel:
    """The network's weights, with a hash of them to key stored results by."""

    variables: Variables = dataclasses.field(repr=False)
    fingerprint: str

    def predict(self, images: UInt8[np.ndarray, "n 112 112 3"]) -> HairPrediction:
        """Annotate aligned RGB faces. A face that is CS by the paper's rule has an empty mask."""
        predict = functools.partial(_predict, self.variables)
        probabilities, masks = map_batches(predict, as_crops(images), size=_BATCH)
        return HairPrediction._make((*probabilities.T, masks))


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
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise unusable from None
    refuse_newer(path, version, FORMAT_VERSION)
    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    if shapes != variable_shapes() or not all(np.isfinite(t).all() for t in tensors.values()):
        raise unusable
    variables = jax.device_put(unflatten_dict(tensors, sep="/"))
    return HairModel(variables, hashlib.sha256(path.read_bytes()).hexdigest()[:16])


def variable_shapes() -> dict[str, tuple[int, ...]]:
    """The name and shape of every tensor in a model file."""
    variables = jax.eval_shape(
        lambda: HairNetwork().init(jax.random.key(0), jnp.zeros((1, CROP, CROP, 3)))
    )
    return {name: value.shape for name, value in flatten_dict(variables, sep="/").items()}
