"""Who is given which beard, and the embeddings of each condition.

Each man's photos are dealt to two sides, and a pair joins a photo from each. So no pair is one
photo twice, and every condition scores the same pairs. Each side has its own donors, so no pair
shares one.
"""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd

from hairjax.annotate.cached_landmarks import ensure_landmarks
from hairjax.annotate.hair import load_hair_model
from hairjax.audit.correction.applying import with_corrected_values
from hairjax.audit.counterfactual import donors as pasting
from hairjax.audit.counterfactual.donors import Donors, Rows
from hairjax.audit.counterfactual.effects import CONDITIONS, SIDES, counterfactual_tables
from hairjax.audit.embeddings import Embedded
from hairjax.audit.inputs import AuditInputs
from hairjax.crops import Crops
from hairjax.data import Dataset, open_dataset
from hairjax.data.hair_rule import hair_labels
from hairjax.errors import HairjaxError
from hairjax.inference import Matcher
from hairjax.notes import Note, note, warning
from hairjax.scoring import Audit
from hairjax.scoring.faces import check_faces
from hairjax.scoring.labels import HAIR, Labels, encode_labels

_CHECKED = 400
_CONVINCING = 0.7


@dataclasses.dataclass(frozen=True)
class Experiment:
    """`rows` are the photos to alter, in `dataset`. `labels` give their sides."""

    inputs: AuditInputs
    dataset: Dataset
    rows: Rows
    labels: Labels
    pastes: dict[str, Donors]
    which: Rows
    notes: tuple[Note, ...]

    def __call__(
        self, embedded: Mapping[str, Embedded], scored: Audit
    ) -> tuple[dict[str, pd.DataFrame], list[Note]]:
        inputs, matchers = self.inputs, _matchers(self.inputs)
        values = {"clean": {name: each.values[self.rows] for name, each in embedded.items()}}
        for kind, donors in self.pastes.items():
            photos = self.dataset, self.rows, donors, self.which
            found = pasting.embed_pasted(matchers, inputs.options.flip, *photos, f"Pasting {kind}s")
            values[kind] = with_corrected_values(found, inputs.correction)
        is_first, parts = (self.labels.category == 0)[:, None], []
        for name in embedded:
            faces = {
                f"{a}-{b}": check_faces(
                    np.where(is_first, values[a][name], values[b][name]),
                    self.labels,
                    f"the output of {name} for pasted faces",
                )
                for a, b in CONDITIONS
            }
            parts.append(counterfactual_tables(name, faces, scored))
        tables = {key: pd.concat([p[key] for p in parts], ignore_index=True) for key in parts[0]}
        return tables, [*self.notes, *self._hair_model_notes()]

    def sample(self, count: int) -> dict[str, Crops]:
        """Some photos, evenly spread, as they are and with each paste."""
        some = np.linspace(0, len(self.rows) - 1, min(count, len(self.rows)), dtype=int)
        dataset, rows, which = self.dataset, self.rows[some], self.which[some]
        pasted = {kind: pasting.paste(dataset, rows, d, which) for kind, d in self.pastes.items()}
        return {"clean": dataset.images(rows), **pasted}

    def _hair_model_notes(self) -> list[Note]:
        if self.dataset.is_synthetic:  # The hair model knows only photos.
            return []
        model, images, shares = load_hair_model(), self.sample(_CHECKED), {}
        for kind in self.pastes:
            found = model.predict(images[kind])
            labels = hair_labels(found.no_beard, found.no_mustache, found.shadow)
            shares[kind] = float((labels == "FH").mean())
        said = (
            "Of {checked:,} pasted photos, the hair model calls {beard:.0%} FH with the beard, and "
            "{sham:.0%} with the sham."
        )
        if shares["beard"] >= _CONVINCING:
            return [note("pastes_checked", said, checked=len(images["clean"]), **shares)]
        said += " So the pasted beards may understate real ones: give --donors with fuller beards."
        return [warning("pastes_checked", said, checked=len(images["clean"]), **shares)]


def plan_counterfactual(inputs: AuditInputs) -> Experiment | None:
    if not inputs.options.counterfactual:
        return None
    _matchers(inputs)
    labels, donors = inputs.labels, inputs.options.donors
    if labels.attribute != "hair" or inputs.dataset.pairs is not None:
        raise HairjaxError("--counterfactual needs people's names, and hair as the attribute")
    dataset = ensure_landmarks(inputs.dataset)
    photos = pd.DataFrame(
        {
            "subject": labels.subject_names[labels.subject],
            "group": np.array(labels.groups)[labels.group],
            "row": np.flatnonzero(inputs.keep),
        }
    )
    photos = photos[(labels.category == HAIR.index("CS")) & dataset.has_landmarks[inputs.keep]]
    _refuse_few(photos, dataset)

    source = ensure_landmarks(open_dataset(donors)) if donors else dataset
    needed = photos["subject"].value_counts(sort=False)
    beards = pasting.find_beards(source, needed)
    shaven = set(source.manifest["subject"][source.manifest["hair"] == "CS"]) - set(beards.people)
    shams = pasting.find_shams(beards, source if len(shaven) >= len(beards) else dataset, needed)
    beards = beards.take(slice(len(shams)))
    is_donor = photos["subject"].isin([*beards.people, *shams.people])
    photos = photos[~is_donor]

    by_man = photos.groupby("subject")
    side = (by_man.cumcount() + by_man.ngroup()).to_numpy() % 2
    allowed = side[:, None] == np.arange(len(beards)) % 2
    which = pasting.assign_donors(dataset, photos["row"].to_numpy(), beards, allowed)
    photos, side = photos[which >= 0], side[which >= 0]
    _refuse_few(photos, dataset)
    said = (
        "The counterfactual pastes {donors} men’s beards, and as many shams, on {photos:,} photos "
        "of {men:,} other men. It leaves out {of_donors:,} clean-shaven photos of donors, and "
        "{turned:,} with no donor in a similar pose."
    )
    sizes = {"donors": len(beards), "photos": len(photos), "men": photos["subject"].nunique()}
    left_out = {"of_donors": int(is_donor.sum()), "turned": int((which < 0).sum())}
    return Experiment(
        inputs,
        dataset,
        photos["row"].to_numpy(),
        encode_labels(photos["subject"], np.array(SIDES)[side], photos["group"], attribute="side"),
        {"beard": beards, "sham": shams},
        which[which >= 0],
        (note("pasted", said, **sizes, **left_out),),
    )


def _matchers(inputs: AuditInputs) -> dict[str, Matcher]:
    matchers = {name: each for name, each in inputs.matchers.items() if isinstance(each, Matcher)}
    if len(matchers) < len(inputs.matchers):
        raise HairjaxError(
            "--counterfactual embeds altered photos, which stored embeddings cannot stand in for: "
            "give each matcher as --model",
            "needs_model",
        )
    return matchers


def _refuse_few(photos: pd.DataFrame, dataset: Dataset) -> None:
    if (men := photos["subject"].nunique()) < pasting.FEWEST_DONORS:
        raise HairjaxError(
            f"--counterfactual needs clean-shaven men with landmarks who are not donors, and "
            f"{dataset.source} has {men}: {pasting.PREPARE}, and --donors brings others' beards",
            "no_recipients",
        )
