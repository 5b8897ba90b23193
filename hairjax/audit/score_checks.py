"""What would make the audit of a score table mislead, and what its reader must be told."""

from collections.abc import Mapping

import numpy as np

from hairjax.audit.options import AuditOptions
from hairjax.columns import brief
from hairjax.data.scores.images import ScoredImages
from hairjax.data.scores.spool import Spool
from hairjax.errors import HairjaxError
from hairjax.notes import Note, note, warning
from hairjax.scoring.scores import COSINE, Scale

_ENDS = 20  # With fewer distinct scores than this, a wide step between two is no sign of anything.
_ROUNDING = 1e-3  # Of the range. In float32, the root makes a distance of 0 up to about 5e-4.

_SUBJECTS = {
    "folder": note("subjects_from_names", "The subject of each image was taken to be its folder."),
    "prefix": note(
        "subjects_from_names",
        "The subject of each image was taken to be its name before the last underscore.",
    ),
    "links": warning(
        "linked_subjects",
        "The subjects are unknown. Images count as one person where genuine pairs link them, and "
        "the intervals treat all other pairs as independent, so they may be too narrow.",
    ),
}
_LEFT_OUT = {
    "self_pairs": "Left out: {rows:,} row(s) that compare an image with itself.",
    "repeated_pairs": (
        "Left out: {rows:,} row(s) that list a pair again, in either order. The first row counts."
    ),
}


def notes_on(images: ScoredImages, left_out: Mapping[str, int], across: int) -> list[Note]:
    notes = [_SUBJECTS[images.subjects]] if images.subjects in _SUBJECTS else []
    notes += [note(kind, _LEFT_OUT[kind], rows=rows) for kind, rows in left_out.items() if rows]
    table = images.dataset.manifest
    if not images.has_names and {"hair", "sex"} <= set(table) and (table["sex"] == "F").any():
        notes.append(note("women_left_out", "Hair pair types leave out the pairs with a woman."))
    if across:
        said = (
            "{pairs:,} impostor pair(s) join two groups, and count only in the FMR between groups."
        )
        notes.append(note("pairs_across_groups", said, pairs=across))
    if columns := images.rows.layout.passed_over:
        said = "These columns of numbers were not taken for scores: {columns}."
        notes.append(note("columns_passed_over", said, columns=", ".join(columns)))
    return notes


def checked_scale(
    genuine: Spool,
    impostor: Spool,
    column: int,
    name: str,
    images: ScoredImages,
    options: AuditOptions,
) -> Scale:
    """The scale of a column, unless its scores run the wrong way or hold a code for failure."""
    about = f"{images.rows.source}: {brief(name)}"
    sign, means, ends, is_tiny = 1 if options.distance else -1, [], np.empty(0), False
    for kind, spool in (("genuine", genuine), ("impostor", impostor)):
        total, scored = 0.0, 0
        for records in spool:
            scores = records["scores"][:, column]
            scores = scores[~np.isnan(scores)]
            total, scored = total + scores.sum(), scored + len(scores)
            ends = _ends(np.concatenate([ends, scores]))
            is_tiny |= bool(((np.abs(scores) < 1e-12) & (scores != 0)).any())
        if not scored:
            within = " within a group" * ("group" in images.dataset.manifest)
            raise HairjaxError(
                f"{about} has a score for none of its {len(spool):,} {kind} pairs{within}: "
                "an audit needs both kinds"
            )
        means.append(total / scored)
    if not options.failed_scores and (code := _code_for_failure(ends, sign)) is not None:
        raise HairjaxError(
            f"{about} holds {code:g}, apart from all its other scores: if that marks a failed "
            f"comparison add --failed-score={code:g}, and if not, --failed-score=nan",
            "code_for_failure",
            value=code,
        )
    if sign * means[0] > sign * means[1]:
        remedies = [
            "drop --distance" if options.distance else "add --distance if lower is more alike"
        ]
        remedies += ["give the genuine list first"] * (len(options.scores) == 2)
        remedies += ["choose with --score-column"] * (len(images.rows.layout.scores) > 1)
        raise HairjaxError(
            f"{about} runs the wrong way, with a mean of {means[0]:.4g} for genuine pairs and "
            f"{means[1]:.4g} for impostors: {', or '.join(remedies)}, or check the labels",
            "wrong_way",
        )
    if "copies" not in options.insist and (perfect := _perfect(genuine, column, ends, sign)):
        raise HairjaxError(
            f"{about} gives {perfect:,} genuine pairs one score, better by far than any other, as "
            "if an image was compared with itself or its copy: remove those rows, or add "
            "--insist copies",
            "perfect_scores",
        )
    if options.distance:
        return Scale("distance", 0.0, 1)
    # Cosines are handled as 1 − score, which would round the smallest probabilities away.
    return COSINE if np.abs(ends).max() <= 1 + 1e-6 and not is_tiny else Scale("score", 0.0, -1)


def _ends(scores: np.ndarray) -> np.ndarray:
    """The lowest and the highest few distinct scores in order, each twice if it is repeated."""
    values, counts = np.unique_counts(scores)
    is_end = np.abs(np.arange(len(values)) - (len(values) - 1) / 2) >= len(values) / 2 - _ENDS
    return np.repeat(values[is_end], counts[is_end].clip(max=2))


def _perfect(genuine: Spool, column: int, ends: np.ndarray, sign: int) -> int:
    """How many genuine pairs share the best score, if they are many and stand apart.

    A matcher that clips its scores also has many at the top, but the next ones come close.
    """
    distances = sign * ends
    limit = distances.min() + _ROUNDING * np.ptp(distances)
    perfect, last, following = 0, -np.inf, np.empty(0)
    for records in genuine:
        distances = sign * records["scores"][:, column]
        best = distances[distances <= limit]
        perfect, last = perfect + len(best), best.max(initial=last)
        following = np.union1d(following, distances[distances > limit])[:_ENDS]
    if len(following) < _ENDS or perfect < max(5, len(genuine) / 200):
        return 0
    return perfect * bool(following[0] - last > 8 * np.diff(following).mean())


def _code_for_failure(ends: np.ndarray, sign: int) -> float | None:
    """A whole number far off the worst end, or the only negative score if it is whole."""
    scores, counts = np.unique_counts(ends)
    if len(scores) < _ENDS:
        return None
    if scores[0] < 0 <= scores[1] and scores[0].is_integer():
        return float(scores[0])
    (worst, inner, *_, best), repeats = scores[::-sign], counts[::-sign][0]
    is_far = abs(worst - inner) > abs(inner - best) * (0.1 if repeats > 1 else 1)
    return float(worst) if is_far and worst.is_integer() else None
