"""The d′ values that the paper prints in its Tables 1 and 2, measured on MORPH."""

import functools
import itertools
import math

from hairjax.runs.identity import run_name
from hairjax.studies import paper
from hairjax.studies.plan import PlannedRun, expected_images

Values = dict[tuple[str, str], tuple[float, float]]
"""The mean and the standard deviation over seeds, by group and pair type."""

_CELLS = list(itertools.product(("AAM", "CM"), ("CS-CS", "CS-FH", "FH-FH")))
# Copies of CASIA-WebFace differ a little: the paper itself gives 490,623 and 494,414 images.
_SIZE_TOLERANCE = 0.02

# A line for each row of `paper.table1()`, then of `paper.table2()`.
_PRINTED = """
5.12±0.07 5.19±0.05 5.91±0.04 5.16±0.03 4.52±0.04 5.50±0.06
5.18±0.06 5.36±0.03 6.00±0.04 5.34±0.03 5.00±0.04 5.65±0.06
5.17±0.08 5.29±0.06 5.75±0.07 5.35±0.01 4.76±0.04 5.36±0.04
5.19 5.30 5.85 5.33 4.79 5.40
5.16 5.37 5.87 5.28 4.85 5.45
5.08 5.36 5.83 5.25 4.93 5.45
5.07 5.30 5.79 5.16 4.80 5.36
5.13 5.27 5.82 5.09 4.73 5.43
5.21 5.39 5.82 5.34 4.88 5.41
5.10 5.38 5.84 5.32 4.90 5.43
5.07 5.34 5.81 5.27 4.87 5.39
5.12 5.33 5.80 5.19 4.86 5.39
5.12 5.35 5.82 5.23 4.85 5.44
5.10 5.32 5.83 5.37 4.95 5.49
5.19 5.40 5.90 5.29 4.84 5.47
5.22 5.33 5.84 5.22 4.76 5.36
5.20 5.34 5.85 5.22 4.81 5.36
5.00 5.13 5.63 5.13 4.60 5.20
5.27 5.34 5.88 5.46 4.89 5.41
5.31 5.43 5.93 5.38 4.96 5.51
5.07 5.27 5.77 5.28 4.83 5.30
5.11 5.28 5.79 5.24 4.82 5.37
5.07 5.22 5.76 5.14 4.73 5.36
6.20±0.05 6.29±0.02 7.10±0.02 6.86±0.02 6.11±0.09 6.82±0.05
6.20 6.38 7.12 6.94 6.10 6.81
6.24 6.35 7.10 6.90 6.09 6.77
6.17 6.28 7.04 6.90 6.11 6.88
6.22 6.30 7.08 6.91 6.17 6.83
6.19 6.32 7.16 6.88 6.06 6.82
6.20 6.26 7.14 6.87 6.11 6.89
6.29 6.35 7.11 6.84 6.08 6.81
6.17 6.21 7.04 6.75 6.13 6.77
6.08 6.29 7.05 6.70 6.04 6.79
5.87 5.80 6.44 6.30 5.60 6.19
6.28 6.37 7.15 6.81 6.14 6.89
6.24 6.28 7.13 6.80 6.13 6.86
6.16 6.30 7.10 6.72 6.00 6.78
6.12 6.29 7.04 6.58 5.99 6.76
5.65 5.86 6.60 6.24 5.66 6.24
6.23 6.34 7.13 6.83 6.24 6.93
6.16 6.27 7.05 6.81 6.17 6.80
6.15 6.39 7.09 6.71 6.02 6.66
6.02 6.26 6.95 6.62 6.05 6.67
5.54 5.54 6.05 5.99 5.14 5.57
6.29 6.45 7.19 6.85 6.20 6.82
6.15 6.34 7.07 6.76 6.16 6.87
6.04 6.26 6.97 6.71 6.07 6.65
6.05 6.26 6.88 6.52 5.95 6.55
5.41 5.60 6.27 5.86 5.26 5.95
"""


def published_values(run: PlannedRun, images: int | None) -> Values:
    """What the paper got from this recipe, if it ran it on a training set of this size."""
    values, expected = _by_recipe().get(run.recipe_name, ({}, 0))
    is_same_size = math.isclose(images or expected, expected, rel_tol=_SIZE_TOLERANCE)
    return values if is_same_size else {}


@functools.cache
def _by_recipe() -> dict[str, tuple[Values, int]]:
    found = {}
    rows = *paper.table1().rows, *paper.table2().rows
    for row, line in zip(rows, _PRINTED.strip().splitlines(), strict=True):
        parts = (cell.partition("±") for cell in line.split())
        values = [(float(mean), float(spread or "nan")) for mean, _, spread in parts]
        cells = dict(zip(_CELLS, values, strict=True))
        found[run_name(row.config)] = cells, expected_images(row, row.config) or 0
    return found
