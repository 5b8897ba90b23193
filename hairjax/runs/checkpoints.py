"""The latest training state, kept with orbax."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
import orbax.checkpoint as ocp

from hairjax.errors import HairjaxError
from hairjax.runs.folder import CHECKPOINTS


class Checkpoints:
    """A run's checkpoint. A new one is written in the background, and then replaces the old.

    State is stored as NumPy arrays with no device axis, so any number of devices can restore it.
    """

    def __init__(self, folder: Path, read_only: bool = False) -> None:
        self._path = folder.resolve() / CHECKPOINTS
        options = (
            ocp.CheckpointManagerOptions(read_only=True)
            if read_only
            else ocp.CheckpointManagerOptions(max_to_keep=1, cleanup_tmp_directories=True)
        )
        self._manager = ocp.CheckpointManager(self._path, options=options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._explained("write"):
            self._manager.close()

    @property
    def step(self) -> int:
        """The steps done by the latest checkpoint; 0 if there is none."""
        return self._manager.latest_step() or 0

    def save(self, step: int, state: dict[str, Any]) -> None:
        """Start saving NumPy `state`. Every host calls it."""
        self.wait()
        with self._explained("write"):
            # Orbax would tell of a full disk only at the next save, in pages of tracebacks.
            needed = sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(state))
            disk = shutil.disk_usage(self._path)
            if disk.total and disk.free < needed:  # Some network drives report no size.
                raise OSError(f"it needs {needed / 1e6:.1f} MB, and {disk.free / 1e6:.1f} are free")
            self._manager.save(step, args=ocp.args.StandardSave(state), force=True)

    def wait(self) -> None:
        with self._explained("write"):
            self._manager.wait_until_finished()

    def restore(self) -> dict[str, Any]:
        """The latest state, as nested dicts."""
        with self._explained("read"):
            return self._manager.restore(self.step, args=ocp.args.StandardRestore())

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
