"""The latest training state, kept with orbax."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from hairjax.errors import HairjaxError
from hairjax.runs.folder import CHECKPOINTS, backbone_variables

_CHUNK_BYTES = 64 << 20
"""A host reads whole chunks, so one chunk must not be the whole classifier."""


class Checkpoints:
    """A run's checkpoint. A new one is written in the background, and then replaces the old.

    No array has a device axis, so any number of devices can restore it. Each host writes and reads
    only its own columns of a sharded one.
    """

    def __init__(self, folder: Path, read_only: bool = False) -> None:
        self._path = folder.resolve() / CHECKPOINTS
        options = ocp.CheckpointManagerOptions(max_to_keep=1, cleanup_tmp_directories=True)
        self._manager = None if read_only else ocp.CheckpointManager(self._path, options=options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._manager:
            with self._explained("write"):
                self._manager.close()

    @property
    def step(self) -> int:
        """The steps done by the latest checkpoint; 0 if there is none."""
        if self._manager:
            return self._manager.latest_step() or 0
        return max(ocp.utils.checkpoint_steps(self._path), default=0)

    def save(self, step: int, state: dict[str, Any]) -> None:
        """Start saving `state`, which nothing may overwrite. Every host calls it."""
        assert self._manager
        self.wait()
        with self._explained("write"):
            # Orbax would tell of a full disk only at the next save, in pages of tracebacks.
            needed = sum(leaf.nbytes for leaf in jax.tree.leaves(state))
            disk = shutil.disk_usage(self._path)
            if disk.total and disk.free < needed:  # Some network drives report no size.
                raise OSError(f"it needs {needed / 1e6:.1f} MB, and {disk.free / 1e6:.1f} are free")
            chunks = jax.tree.map(lambda _: ocp.SaveArgs(chunk_byte_size=_CHUNK_BYTES), state)
            self._manager.save(step, args=ocp.args.StandardSave(state, chunks), force=True)

    def wait(self) -> None:
        assert self._manager
        with self._explained("write"):
            self._manager.wait_until_finished()

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the latest state's arrays, by their paths."""
        leaves = jax.tree.leaves_with_path(self._layout())
        return {path_name(path): tuple(leaf.shape) for path, leaf in leaves}

    def restore(
        self, only: Sequence[str] = ("",), placed: Mapping[str, jax.ShapeDtypeStruct] = {}
    ) -> dict[str, Any]:
        """The latest state, as nested dicts of NumPy arrays.

        Args:
            only: the starts of the paths to read. Other arrays are `...`.
            placed: arrays to read straight onto devices, cut or padded with zeros to these shapes.
        """

        def request(path: Any, _: Any) -> ocp.RestoreArgs:
            if like := placed.get(path_name(path)):
                return ocp.ArrayRestoreArgs(sharding=like.sharding, shape=like.shape, strict=False)
            return ocp.RestoreArgs(restore_type=np.ndarray)

        layout = self._layout()
        item = jax.tree.map_with_path(
            lambda path, leaf: leaf if path_name(path).startswith(tuple(only)) else ocp.PLACEHOLDER,
            layout,
        )
        arguments = ocp.args.PyTreeRestore(item, jax.tree.map_with_path(request, layout))
        with self._explained("read"), contextlib.closing(ocp.PyTreeCheckpointHandler()) as reader:
            return reader.restore(self._latest, args=arguments)

    def backbone(self) -> dict[str, Any]:
        """The variables that embed faces. The classifier is not read."""
        return backbone_variables(self.restore(["params/backbone", "batch_stats"]))

    @property
    def _latest(self) -> epath.Path:
        return epath.Path(self._path, str(self.step), "default")

    def _layout(self) -> dict[str, Any]:
        with self._explained("read"), contextlib.closing(ocp.PyTreeCheckpointHandler()) as reader:
            return reader.metadata(self._latest).tree

    @contextlib.contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        # Orbax and TensorStore raise many types, bare Exception among them, for one bad disk.
        try:
            yield
        except Exception as error:
            text = str(error.__cause__ or error)
            code = re.search(r"os_error_code='(\d+)'", text)
            cause = os.strerror(int(code[1])) if code else text.partition(" [")[0]
            advice = {
                "write": "check the free space, then run the same command to resume",
                "read": "restore it from a copy, or delete it to train from the start",
            }[verb]
            raise HairjaxError(f"cannot {verb} {self._path} ({cause}): {advice}") from error


def path_name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
