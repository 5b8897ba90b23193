"""Where to set the threshold."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from hairjax.errors import HairjaxError
from hairjax.notes import Note, note
from hairjax.scoring.thresholds import DEFAULT_FMR, SUPPORT, allowed_false_matches


@dataclasses.dataclass(frozen=True)
class OperatingPoint:
    """One or more target FMRs, a threshold, or `dprime_only` to skip the pass over all pairs."""

    fmr: float | Sequence[float] | None = None
    threshold: float | None = None
    dprime_only: bool = False

    def __post_init__(self) -> None:
        if bool(self.asked) + (self.threshold is not None) + self.dprime_only > 1:
            raise HairjaxError("give only one of --fmr, --threshold and --dprime-only")
        for fmr in self.asked:
            if not 0 < fmr < 1:
                raise HairjaxError(f"--fmr is {fmr}: give a share between 0 and 1, such as 1e-4")

    @property
    def asked(self) -> list[float]:
        """The targets that were given, each once."""
        return [] if self.fmr is None else list(dict.fromkeys(map(float, np.ravel(self.fmr))))

    def check_threshold(self, is_cosine: bool = True) -> None:
        if self.threshold is None:
            return
        if is_cosine and not -1 <= self.threshold <= 1:
            raise HairjaxError(f"--threshold is {self.threshold}: give a cosine, from -1 to 1")
        if not math.isfinite(self.threshold):
            raise HairjaxError(f"--threshold is {self.threshold}: give a score")

    def targets(self, impostors: int) -> tuple[list[float], list[Note]]:
        """Those that were given stand. The default is raised to what so many pairs support."""
        lowest, notes = min(SUPPORT / impostors, 0.5), []
        sizes = {"impostors": impostors, "lowest": lowest}
        for fmr in self.asked:
            if fmr < lowest and (allowed := allowed_false_matches(fmr, impostors)):
                said = (
                    "An FMR of {fmr:.3g} allows only {allowed} of {impostors:,} impostor pairs to "
                    "match, so its threshold is rough. The data supports {lowest:.3g} and above."
                )
                notes.append(note("rough_threshold", said, fmr=fmr, allowed=allowed, **sizes))
        if not self.asked and self.threshold is None and lowest > DEFAULT_FMR:
            said = (
                "{impostors:,} impostor pairs are too few for an FMR of {fmr:.3g}. The target is "
                "{lowest:.3g}, the lowest that they support."
            )
            notes.append(note("target_raised", said, fmr=DEFAULT_FMR, **sizes))
        return self.asked or [max(DEFAULT_FMR, lowest)], notes
