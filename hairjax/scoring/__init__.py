"""Statistics of a face matcher's scores, on plain arrays."""

from hairjax.scoring.fairness import fairness_metrics
from hairjax.scoring.full_audit import audit, dprime
from hairjax.scoring.gaps import widest_gap
from hairjax.scoring.histogram import Histogram
from hairjax.scoring.jackknife import Estimate, holm
from hairjax.scoring.results import Audit
from hairjax.scoring.verification import verification_accuracy

__all__ = [
    "Audit",
    "Estimate",
    "Histogram",
    "audit",
    "dprime",
    "fairness_metrics",
    "holm",
    "verification_accuracy",
    "widest_gap",
]
