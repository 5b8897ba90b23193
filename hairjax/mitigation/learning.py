"""What a correction learns from, and its fit on each half of the people and on all."""

import dataclasses
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from hairjax.annotate.cached_landmarks import ensure_landmarks
from hairjax.audit.correction.trial import WOMEN, describe_people, try_correction
from hairjax.audit.counterfactual import donors as pasting
from hairjax.audit.inputs import AuditInputs
from hairjax.data import Dataset, open_dataset
from hairjax.errors import HairjaxError
from hairjax.inference import Matcher
from hairjax.inference.correction import Correction
from hairjax.mitigation.maps import FEWEST_PEOPLE, Examples, Kind, Strength
from hairjax.mitigation.strength import deal, fit_correction
from hairjax.notes import Note, note, warning
from hairjax.runs.seen import seen_in

LearnFrom = Literal["auto", "labelled", "pasted", "both"]

_FEWEST_MEN = 2 * FEWEST_PEOPLE
_MOST_PASTES = 2000
_KINDS = {"CS": Kind.CS, "FH": Kind.FH, WOMEN: Kind.WOMAN, "": Kind.OTHER}
_ON_PASTES = (
    "There are too few bearded men to try the correction on, so FH stands for pasted beards here. "
    "Real ones will gain less: check with `evaluate --correction` on a set that has them."
)


class Pastes(NamedTuple):
    """`wearers` are among the scored images, `dataset`, and `which` gives each one's donor."""

    dataset: Dataset
    wearers: Int[np.ndarray, " pastes"]
    donors: pasting.Donors
    which: Int[np.ndarray, " pastes"]


@dataclasses.dataclass(frozen=True)
class Lesson:
    """All that is settled before the matcher runs. `people` has each scored image's `half` too."""

    inputs: AuditInputs
    people: pd.DataFrame
    from_labels: bool
    pastes: Pastes | None
    notes: tuple[Note, ...]


def plan_lesson(
    inputs: AuditInputs, learn_from: LearnFrom, donors: str | Path | Dataset | None
) -> Lesson:
    if learn_from not in get_args(LearnFrom):
        raise HairjaxError(f"--learn-from is {learn_from!r}: choose from {get_args(LearnFrom)}")
    if len(inputs.matchers) != 1 or inputs.options.scores:
        raise HairjaxError("a correction is for one matcher: give one --model or --embeddings")
    source, (matcher,) = inputs.dataset.source, inputs.matchers.values()
    if inputs.labels.attribute != "hair" or inputs.dataset.pairs is not None:
        raise HairjaxError("a correction needs people's names and their hair labels")
    people = describe_people(inputs)
    people["half"] = deal(*_codes(people), folds=2)
    men = {style: _men(people, style) for style in ("CS", "FH")}
    if men["CS"] < _FEWEST_MEN:
        raise _too_few(source, men["CS"], "CS", f"label more ({pasting.PREPARE})")

    pastes, notes, has_beards = None, [], men["FH"] >= _FEWEST_MEN
    must_paste = learn_from in ("pasted", "both") or donors is not None
    if must_paste and (learn_from == "labelled" or not isinstance(matcher, Matcher)):
        raise HairjaxError(
            "pasted beards need --model, as stored embeddings cannot be altered, and --learn-from "
            "pasted or both",
            "needs_model",
        )
    if must_paste or (learn_from == "auto" and isinstance(matcher, Matcher) and has_beards):
        try:
            scored = ensure_landmarks(inputs.scored) if must_paste else inputs.scored
            pastes = _plan_pastes(scored, people, donors)
        except HairjaxError as error:
            if must_paste or error.kind not in ("too_few_donors", "no_recipients"):
                raise
            notes.append(note("no_pastes", "No beards were pasted, as {why}.", why=str(error)))
    if not has_beards:
        if pastes is None or learn_from == "both":
            advice = "label more, or learn from pasted ones with --model and --donors"
            raise _too_few(source, men["FH"], "FH", advice)
        notes.append(warning("tried_on_pastes", _ON_PASTES))
    return Lesson(inputs, people, has_beards and learn_from != "pasted", pastes, tuple(notes))


def learn(
    lesson: Lesson, embeddings: Float[np.ndarray, "images d"], fmr: float
) -> tuple[Correction, Strength, pd.DataFrame]:
    """The correction from everyone, and the trial of each half's on the other half."""
    people, ((name, matcher),) = lesson.people, lesson.inputs.matchers.items()
    examples, half = _examples(lesson, embeddings), people["half"].to_numpy()
    before = examples.values.copy()
    if _men(people, "FH") < _FEWEST_MEN:
        before[examples.wearers] = examples.pasted
        people = people.assign(kind=people["kind"].mask(people.index.isin(examples.wearers), "FH"))
    after = np.empty((len(before), before.shape[1] + 1), np.float32)
    for held_out in (half == 0, half == 1):
        correction, _ = fit_correction(examples.select(~held_out), lesson.from_labels)
        after[held_out] = correction(before[held_out])
    table = try_correction(name, people, before, after, fmr, half)

    correction, strength = fit_correction(examples, lesson.from_labels)
    is_model = isinstance(matcher, Matcher)
    correction = dataclasses.replace(
        correction,
        matcher=name,
        matcher_fingerprint=getattr(matcher, "fingerprint", None) or "",
        flip=lesson.inputs.options.flip if is_model else None,
        people=seen_in(lesson.inputs.scored, with_pictures=False).names,
    )
    return correction, strength, table


def _plan_pastes(
    dataset: Dataset, people: pd.DataFrame, given: str | Path | Dataset | None
) -> Pastes:
    """Every other clean-shaven photo, up to a limit. A donor serves one half: his own, if any."""
    source = ensure_landmarks(open_dataset(given)) if given else dataset
    donors = pasting.find_beards(source, pd.Series(dtype=int))
    halves = people.groupby("subject")["half"].first().reindex(donors.people).to_numpy(float)
    halves = np.where(np.isnan(halves), np.arange(len(donors)) % 2, halves)

    photos = people[(people["kind"] == "CS") & dataset.has_landmarks]
    turn = photos.groupby("subject").cumcount()
    is_worn = (turn + photos.groupby(["subject"]).ngroup() // 2) % 2 == 0
    photos = (
        photos[is_worn].sample(min(int(is_worn.sum()), _MOST_PASTES), random_state=0).sort_index()
    )
    rows = photos.index.to_numpy()
    which = pasting.assign_donors(dataset, rows, donors, photos[["half"]].to_numpy() == halves)
    wearers = photos[which >= 0].groupby("half")["subject"].nunique().reindex([0, 1], fill_value=0)
    if wearers.min() < FEWEST_PEOPLE // 2:
        raise HairjaxError(
            f"too few clean-shaven men in {dataset.source} have landmarks and a donor in a similar "
            f"pose: {pasting.PREPARE}",
            "no_recipients",
        )
    return Pastes(dataset, rows[which >= 0], donors, which[which >= 0])


def _examples(lesson: Lesson, embeddings: Float[np.ndarray, "images d"]) -> Examples:
    inputs, wearers, pasted = lesson.inputs, np.zeros(0, int), embeddings[:0]
    if lesson.pastes:
        matchers = {name: m for name, m in inputs.matchers.items() if isinstance(m, Matcher)}
        found = pasting.embed_pasted(matchers, inputs.options.flip, *lesson.pastes)
        wearers, (pasted,) = lesson.pastes.wearers, found.values()
    width = embeddings.shape[1]
    normalised = Correction(np.eye(width), np.zeros(width))
    values, pasted = (normalised(each).astype(np.float32) for each in (embeddings, pasted))
    return Examples(values, *_codes(lesson.people), wearers, pasted)


def _codes(people: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return pd.factorize(people["subject"], sort=True)[0], people["kind"].map(_KINDS).to_numpy(int)


def _men(people: pd.DataFrame, style: str) -> int:
    return people["subject"][people["kind"] == style].nunique()


def _too_few(source: str, found: int, style: str, advice: str) -> HairjaxError:
    return HairjaxError(
        f"a correction takes {_FEWEST_MEN} {style} men, and {source} has {found}: {advice}",
        "too_few_men",
    )
