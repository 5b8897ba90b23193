"""The one reader of pickles. It calls only what its caller allows, never what the file names."""

import io
import pickle
import struct
import sys
from collections.abc import Callable, Mapping
from typing import IO, Any, ClassVar

import numpy as np

from hairjax.columns import brief
from hairjax.errors import HairjaxError

MAX_OPCODES = 10_000_000
MAX_NESTED_TUPLES = 10_000
MAX_EXPANSION = 100


def load_pickle(
    file: IO[bytes],
    name: str,
    allowed: Mapping[str, Any],
    *,
    persistent_load: Callable[[Any], Any] | None = None,
    encoding: str = "utf-8",
) -> Any:
    """Read one pickle from the position of a seekable `file`, and leave the position after it.

    Args:
        name: the file's name, for messages.
        allowed: `{"module.name": stand_in}`. Any other name is refused, and nothing is imported.
            The file calls a stand-in with arguments of its choosing, so each must be harmless.
        persistent_load: resolves references to data outside the pickle, as PyTorch writes them.
        encoding: of Python 2 strings; "bytes" keeps them as bytes.
    """
    unpickler = _Unpickler(_Bounded(file), name, allowed, encoding)
    if persistent_load is not None:
        unpickler.persistent_load = persistent_load  # type: ignore[method-assign, assignment]
    try:
        return unpickler.load()
    except HairjaxError:
        raise
    except Exception as error:  # Damaged opcodes can raise nearly anything.
        raise HairjaxError(
            f"{name} is damaged or is not a pickle ({type(error).__name__}): download it again"
        ) from None


class _Bounded:
    """A file that refuses a read past its end, before memory is set aside for it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, start = file, file.tell()
        self.left = file.seek(0, io.SEEK_END) - start
        file.seek(start)

    def read(self, size: int) -> bytes:
        self.left -= size
        if self.left < 0:
            raise EOFError
        return self._file.read(size)

    def readline(self) -> bytes:
        line = self._file.readline()
        self.left -= len(line)
        return line


class _Opcodes(dict[int, Callable[[Any], None]]):
    """The unpickler's table of opcodes, counting its uses."""

    def __init__(self, table: Mapping[int, Callable[[Any], None]], name: str) -> None:
        super().__init__(table)
        self._name, self._left = name, MAX_OPCODES

    def __getitem__(self, code: int) -> Callable[[Any], None]:
        self._left -= 1
        if self._left < 0:
            raise HairjaxError(f"{self._name} is over the limit of {MAX_OPCODES:,} pickle opcodes")
        return super().__getitem__(code)


# The standard library's Python unpickler, since the C one cannot be stopped from sizing its memo
# by a number in the file, or from setting attributes on a stand-in.
class _Unpickler(pickle._Unpickler):
    stack: list[Any]
    read: Callable[[int], bytes]
    _STANDARD: ClassVar = pickle._Unpickler.dispatch

    def __init__(self, file: Any, name: str, allowed: Mapping[str, Any], encoding: str) -> None:
        super().__init__(file, encoding=encoding)
        self._name, self._allowed = name, allowed
        self._budget = max(MAX_EXPANSION * file.left, 1 << 26)
        self._shared = {id(stand_in) for stand_in in allowed.values()}
        self._tuples: dict[int, tuple[int, tuple[Any, ...]]] = {}
        table: dict[int, Any] = dict(self._STANDARD)
        for code in pickle.EXT1 + pickle.EXT2 + pickle.EXT4:
            del table[code]
        for code in pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3:
            table[code] = lambda self, code=code: self._load_tuple(code)
        table[pickle.REDUCE[0]] = _Unpickler._load_reduce
        table[pickle.BUILD[0]] = _Unpickler._load_build
        table[pickle.BYTEARRAY8[0]] = _Unpickler._load_bytearray
        self.dispatch = _Opcodes(table, name)  # type: ignore[misc, assignment]

    def find_class(self, module: str, name: str) -> Any:
        module = {"__builtin__": "builtins", "copy_reg": "copyreg"}.get(module, module)
        try:
            return self._allowed[f"{module}.{name}"]
        except KeyError:
            raise HairjaxError(
                f"{self._name} refers to {brief(f'{module}.{name}')}, which hairjax will not "
                "load, since a pickle can run code: save it again with plain data only"
            ) from None

    def _load_build(self) -> None:
        if id(self.stack[-2]) in self._shared or isinstance(self.stack[-2], type):
            raise pickle.UnpicklingError
        self._STANDARD[pickle.BUILD[0]](self)  # type: ignore[arg-type]
        self._charge(self.stack[-1])

    def _load_reduce(self) -> None:
        self._STANDARD[pickle.REDUCE[0]](self)  # type: ignore[arg-type]
        self._charge(self.stack[-1])

    def _charge(self, made: Any) -> None:
        # A few opcodes can copy one large string again and again.
        if isinstance(made, bytes | dict | set | list | _Array):
            self._budget -= made.nbytes if isinstance(made, _Array) else sys.getsizeof(made)
        if self._budget < 0:
            raise HairjaxError(f"{self._name} expands over {MAX_EXPANSION} times: it is damaged")

    def _load_bytearray(self) -> None:
        (size,) = struct.unpack("<Q", self.read(8))
        self.stack.append(bytearray(self.read(size)))

    def _load_tuple(self, code: int) -> None:
        # Hashing tuples within tuples overflows the C stack, or takes exponential time.
        self._STANDARD[code](self)  # type: ignore[arg-type]
        made = self.stack[-1]
        nested = sum(self._tuples.get(id(item), (1,))[0] for item in made if type(item) is tuple)
        if nested > MAX_NESTED_TUPLES:
            raise pickle.UnpicklingError
        if nested:
            self._tuples[id(made)] = nested + 1, made  # Held, so that its id is not reused.


class _NumberType:
    """Stands in for `numpy.dtype`, whose own state can turn a file's bytes into pointers."""

    def __init__(self, code: str | bytes, *_: Any) -> None:
        self.dtype = np.dtype(code.decode() if isinstance(code, bytes) else "" + code)
        if self.dtype.kind not in "biufc":
            raise TypeError

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(">" if state[1] in (">", b">") else "<")


class _Array(np.ndarray):
    def __setstate__(self, state: Any) -> None:
        version, shape, kind, is_fortran, data = state
        checked = _from_buffer(data, kind, shape, "C")
        if self.size:  # Filling it again would free memory that other arrays may view.
            raise TypeError
        super().__setstate__((version, checked.shape, checked.dtype, is_fortran, checked.tobytes()))


def _from_buffer(data: Any, kind: _NumberType, shape: Any, order: Any) -> np.ndarray:
    raw = data.encode("latin-1") if isinstance(data, str) else data
    if not isinstance(kind, _NumberType):
        raise TypeError
    return np.frombuffer(raw, kind.dtype).reshape(shape, order=order).view(_Array)


def _latin1(text: str, _: str) -> bytes:
    return text.encode("latin-1")


# For `allowed`: arrays and scalars of numbers, and bytes as protocol 2 spells them.
NUMPY_NAMES: Mapping[str, Any] = {
    "_codecs.encode": _latin1,
    "builtins.bytes": lambda: b"",
    "numpy.dtype": _NumberType,
    "numpy.ndarray": object(),
    **{
        f"numpy.{core}.{name}": stand_in
        for core in ("core", "_core")
        for name, stand_in in {
            "multiarray._reconstruct": lambda *_: _Array((0,), np.uint8),
            "multiarray.scalar": lambda kind, data: _from_buffer(data, kind, (), "C").item(),
            "numeric._frombuffer": _from_buffer,
        }.items()
    },
}
