"""Turning photos or a packed set into a labelled dataset."""

from hairjax.workflows.prepare.cached_landmarks import ensure_landmarks
from hairjax.workflows.prepare.inputs import Options
from hairjax.workflows.prepare.run import Prepared, prepare

__all__ = ["Options", "Prepared", "ensure_landmarks", "prepare"]
