"""An audit, as steps: `open_inputs`, `embed`, `score`, `find`, and the result's `save`."""

from hairjax.audit.evaluation import Evaluation
from hairjax.audit.opening import open_inputs
from hairjax.audit.options import AuditOptions
from hairjax.audit.steps import embed, find, score

__all__ = ["AuditOptions", "Evaluation", "embed", "find", "open_inputs", "score"]
