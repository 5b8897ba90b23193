"""Score histograms, and the curves that are read off them.

A bin is the leading bits of the float32 distance 1 − score. Bins are thus at most 0.1% of that
distance wide for any matcher, their edges are exact, and no range needs choosing.
"""

import dataclasses
from typing import TypeVar

import numpy as np
from jaxtyping import Array, Float, Int64

_DROPPED_BITS = 13
# Tied scores are often round numbers. At an edge, rounding would scatter them over two bins.
_OFF_ROUND = 3129
_FIRST = int(np.float32(2.0**-34).view(np.int32)) - _OFF_ROUND
BINS = ((int(np.float32(2).view(np.int32)) - _FIRST) >> _DROPPED_BITS) + 1

# Bin i holds the distances from EDGES[i] up to EDGES[i + 1].
EDGES = ((np.arange(BINS + 1, dtype=np.int32) << _DROPPED_BITS) + _FIRST).view(np.float32)
EDGES[0] = 0

_AnyArray = TypeVar("_AnyArray", np.ndarray, Array)


def bin_of(distance: _AnyArray) -> _AnyArray:
    """Infinity lands past the last bin."""
    bits = distance.astype(np.float32).view(np.int32)
    return (bits.clip(min=_FIRST) - _FIRST) >> _DROPPED_BITS


@dataclasses.dataclass(frozen=True)
class Histogram:
    """The genuine and impostor pairs of one cell in each bin, the most alike first."""

    genuine: Int64[np.ndarray, " bins"]
    impostor: Int64[np.ndarray, " bins"]
    edges: Float[np.ndarray, " bins+1"]

    def det(self) -> tuple[Float[np.ndarray, " bins+1"], Float[np.ndarray, " bins+1"]]:
        """FMR and FNMR with the threshold at each edge; NaN where there are no such pairs."""
        return _share_above(self.impostor), 1 - _share_above(self.genuine)

    def eer(self) -> float:
        """The rate at which FMR and FNMR cross, interpolated within its bin."""
        fmr, fnmr = self.det()
        return float(np.interp(0, fmr - fnmr, fmr)) if np.isfinite(fmr[0] + fnmr[0]) else np.nan


def _share_above(counts: np.ndarray) -> np.ndarray:
    return np.cumulative_sum(counts, include_initial=True) / (counts.sum() or np.nan)
