"""A correction in an audit, where it makes a second matcher of each."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hairjax.audit.embeddings import Embedded, describe_embeddings
from hairjax.crops import CROP
from hairjax.data import Dataset
from hairjax.errors import HairjaxError
from hairjax.inference import Matcher
from hairjax.inference.correction import Correction, load_correction
from hairjax.notes import Note, warning
from hairjax.runs.seen import Seen


def corrected_name(name: str) -> str:
    return f"{name}, corrected"


def open_correction(
    given: str | Path | Correction,
    matchers: Mapping[str, Matcher | Embedded],
    dataset: Dataset,
) -> tuple[Correction, Seen | None, list[Note]]:
    """Refuse one that cannot apply to a matcher, and say whom its trial must leave out."""
    correction, notes = given if isinstance(given, Correction) else load_correction(given), []
    for name, each in matchers.items():
        is_model = isinstance(each, Matcher)
        blank = np.zeros((1, CROP, CROP, 3), np.uint8)
        width = (each.embed(blank, False) if isinstance(each, Matcher) else each.values).shape[1]
        if width != correction.width:
            raise HairjaxError(
                f"the correction is for embeddings of width {correction.width}, and those of "
                f"{name} have {width}: fit one for it with `hairjax mitigate`",
                "wrong_width",
            )
        own, fitted = getattr(each, "fingerprint", None), correction.matcher_fingerprint
        if is_model and own and fitted and own != fitted:
            said = "The correction is for {fitted}, whose weights or input are not {model}’s."
            notes.append(warning("other_matcher", said, fitted=correction.matcher, model=name))
    seen: Seen | None = Seen(correction.people)
    if len(Seen(correction.people).subjects_in(dataset)) == dataset.manifest["subject"].nunique():
        said = (
            "The correction was fitted on these very people, so it looks better here than it is, "
            "and gets no verdict. Try it on others, or read the report of `hairjax mitigate`."
        )
        seen, notes = None, [*notes, warning("fitted_on", said)]
    if not correction.recommended:
        notes.append(
            warning("not_recommended", "`hairjax mitigate` advised against this correction.")
        )
    return correction, seen, notes


def with_corrected(
    embedded: Mapping[str, Embedded], correction: Correction | None
) -> dict[str, Embedded]:
    """The matchers, then each again with the correction."""
    values = with_corrected_values({name: e.values for name, e in embedded.items()}, correction)
    return {
        name: embedded.get(name) or describe_embeddings(each, name, f"the embeddings of {name}")
        for name, each in values.items()
    }


def with_corrected_values(
    values: Mapping[str, np.ndarray], correction: Correction | None
) -> dict[str, np.ndarray]:
    if correction is None:
        return dict(values)
    return {**values, **{corrected_name(name): correction(each) for name, each in values.items()}}
