"""Measure and study how facial hair biases face recognition."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from hairjax.errors import HairjaxError

if TYPE_CHECKING:
    from hairjax.data import open_dataset
    from hairjax.inference import load_model
    from hairjax.inference.correction import load_correction
    from hairjax.workflows.evaluate import evaluate
    from hairjax.workflows.export import export
    from hairjax.workflows.mitigate import mitigate
    from hairjax.workflows.prepare import prepare
    from hairjax.workflows.study import study
    from hairjax.workflows.train import train

__version__ = "0.2.0"
__all__ = [
    "HairjaxError",
    "evaluate",
    "export",
    "load_correction",
    "load_model",
    "mitigate",
    "open_dataset",
    "prepare",
    "study",
    "train",
]

_HOMES = {
    "load_correction": "inference.correction",
    "load_model": "inference",
    "open_dataset": "data",
}


def __getattr__(name: str) -> Any:
    # Importing JAX takes seconds, which `--help` should not wait for.
    if name in __all__:
        home = _HOMES.get(name, f"workflows.{name}")
        return getattr(importlib.import_module(f"hairjax.{home}"), name)
    if name.isidentifier() and importlib.util.find_spec(f"hairjax.{name}"):
        return importlib.import_module(f"hairjax.{name}")
    raise AttributeError(f"module 'hairjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
