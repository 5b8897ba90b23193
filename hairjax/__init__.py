"""Measure and study how facial hair biases face recognition."""

import importlib
from typing import TYPE_CHECKING, Any

from hairjax.errors import HairjaxError

if TYPE_CHECKING:
    from hairjax import scoring
    from hairjax.data import open_dataset
    from hairjax.inference import load_model

__version__ = "0.1.0"
__all__ = ["HairjaxError", "load_model", "open_dataset", "scoring"]

_HOMES = {"load_model": "hairjax.inference", "open_dataset": "hairjax.data"}


def __getattr__(name: str) -> Any:
    # Importing JAX takes seconds, which `--help` should not wait for.
    if name == "scoring":
        return importlib.import_module("hairjax.scoring")
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'hairjax' has no attribute {name!r}")
