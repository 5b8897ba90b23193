"""Reading the tensors of a file that `torch.save` wrote, without PyTorch and running none of it."""

import collections
import dataclasses
import io
import math
import zipfile
from collections.abc import Callable
from typing import IO, Any

import jax.numpy as jnp
import numpy as np

from hairjax.data.pickles import NUMPY_NAMES, load_pickle
from hairjax.errors import HairjaxError

MAX_TENSOR_BYTES = 2**30
MAX_PICKLE_BYTES = 2**26
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STATE_DICT_KEYS = ("state_dict", "state_dict_backbone", "model_state_dict", "model")

_STORAGE_TYPES = {
    "Float": np.float32,
    "Half": np.float16,
    "BFloat16": jnp.bfloat16,
    "Double": np.float64,
    "Long": np.int64,
    "Int": np.int32,
    "Short": np.int16,
    "Char": np.int8,
    "Byte": np.uint8,
    "Bool": np.bool_,
}

# What training checkpoints hold beside the weights. None of these is ever imported.
_FOREIGN_NAMES = (
    "argparse.Namespace",
    "collections.Counter",
    "collections.defaultdict",
    "datetime.timedelta",
    "easydict.EasyDict",
    "pathlib.PosixPath",
    "pathlib.WindowsPath",
    "pathlib._local.PosixPath",
    "pathlib._local.WindowsPath",
    "torch.Size",
    "torch.device",
    "utils.dotdict",
    "__main__.dotdict",
    *(f"builtins.{name}" for name in ("dict", "list", "set", "int", "long", "float")),
    *(
        f"{module}.{name}"
        for module in ("pytorch_lightning", "lightning.pytorch")
        for name in (
            "callbacks.early_stopping.EarlyStopping",
            "callbacks.lr_monitor.LearningRateMonitor",
            "callbacks.model_checkpoint.ModelCheckpoint",
            "utilities.parsing.AttributeDict",
        )
    ),
    "lightning_fabric.utilities.data.AttributeDict",
    "lightning.fabric.utilities.data.AttributeDict",
)


class _StandIn(dict):
    """Takes the place of a foreign object, and ignores its arguments and state."""

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass


@dataclasses.dataclass(frozen=True, slots=True)
class _Storage:
    dtype: np.dtype
    count: int
    read: Callable[[int], bytes]


@dataclasses.dataclass(frozen=True, slots=True)
class Tensor:
    """A view of a storage, read only on conversion: most of a checkpoint is not the backbone."""

    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        storage, width = self.storage, self.storage.dtype.itemsize
        if max(storage.count, math.prod(self.shape)) * width > MAX_TENSOR_BYTES:
            raise HairjaxError("one of its tensors exceeds 1 GiB: save the backbone alone")
        # Unlike as_strided, this constructor refuses a view that reaches outside its buffer.
        return np.ndarray(
            self.shape,
            storage.dtype,
            storage.read(storage.count * width),
            self.offset * width,
            [stride * width for stride in self.strides],
        )


def read_state_dict(file: IO[bytes]) -> dict[str, Tensor]:
    """The named tensors of a checkpoint. They can be converted for as long as `file` is open."""
    is_zip = file.read(2) == b"PK"
    file.seek(0)
    content = _read_zip(file) if is_zip else _read_stream(file)
    if not isinstance(content, dict):
        raise HairjaxError("it holds no state dict: save `model.state_dict()`")
    nested = (content[key] for key in _STATE_DICT_KEYS if isinstance(content.get(key), dict))
    return {
        str(name): tensor
        for name, tensor in next(nested, content).items()
        if isinstance(tensor, Tensor)
    }


def _read_zip(file: IO[bytes]) -> Any:
    """PyTorch's format since 1.6: `data.pkl`, and one member under `data/` per storage."""
    archive = zipfile.ZipFile(file)
    root = archive.namelist()[0].split("/")[0]

    def read(name: str, size: int) -> bytes:
        with archive.open(f"{root}/{name}") as member:
            return member.read(size)

    def storage(reference: tuple[Any, ...]) -> _Storage:
        _, dtype, key, _, count = reference
        return _Storage(dtype, _natural(count), lambda size: read(f"data/{key}", size))

    if f"{root}/byteorder" in archive.namelist() and read("byteorder", 6) != b"little":
        raise HairjaxError("it was saved on a big-endian machine: save it as safetensors")
    index = read("data.pkl", MAX_PICKLE_BYTES + 1)
    if len(index) > MAX_PICKLE_BYTES:
        raise HairjaxError("its index exceeds 64 MiB: save the backbone's state dict alone")
    return _unpickle(io.BytesIO(index), storage)


def _read_stream(file: IO[bytes]) -> Any:
    """The older format: five pickles, then each storage's element count and bytes."""
    storages: dict[str, _Storage] = {}
    starts: dict[str, int] = {}

    def read(key: str, size: int) -> bytes:
        file.seek(starts[key])
        return file.read(size)

    def storage(reference: tuple[Any, ...]) -> _Storage:
        _, dtype, key, _, count, view = reference
        if view is not None:
            raise HairjaxError("it was saved by PyTorch before 0.4: save it again with a later one")
        return storages.setdefault(key, _Storage(dtype, _natural(count), lambda n: read(key, n)))

    if _unpickle(file, storage) != _LEGACY_MAGIC:
        raise HairjaxError("it is a pickle, but not PyTorch's: give a file from `torch.save`")
    _version, _system, content, keys = (_unpickle(file, storage) for _ in range(4))
    end = file.tell()
    for key in keys:
        starts[key] = end + 8
        end += 8 + storages[key].count * storages[key].dtype.itemsize
    if end != file.seek(0, io.SEEK_END):
        raise HairjaxError("it is cut short or damaged: download it again")
    return content


def _unpickle(file: IO[bytes], storage: Callable[[Any], _Storage]) -> Any:
    allowed = {
        "collections.OrderedDict": collections.OrderedDict,
        "torch._utils._rebuild_tensor_v2": _tensor,
        "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
        **{f"torch.{name}Storage": np.dtype(dtype) for name, dtype in _STORAGE_TYPES.items()},
        **dict.fromkeys(_FOREIGN_NAMES, _StandIn),
        **NUMPY_NAMES,
    }
    # Latin-1 reads whatever strings Python 2 wrote.
    return load_pickle(file, "it", allowed, persistent_load=storage, encoding="latin-1")


def _tensor(storage: _Storage, offset: int, shape: Any, strides: Any, *_: Any) -> Tensor:
    shape, strides = tuple(map(_natural, shape)), tuple(map(_natural, strides))
    return Tensor(storage, _natural(offset), shape, strides)


def _natural(number: Any) -> int:
    if not isinstance(number, int) or number < 0:
        raise ValueError(f"{number!r} is no size")
    return number
