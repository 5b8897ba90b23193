"""Who and what each image shows, and the cells into which that sorts the pairs."""

import dataclasses
import functools
import itertools
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from jaxtyping import Bool, Int, Shaped

from hairjax.columns import text_column
from hairjax.errors import HairjaxError
from hairjax.notes import Note, note
from hairjax.spelling import Coded, tidy_labels

HAIR = ("CS", "FH")
ALL = "all"
NO_GROUP = "no group"
MAX_CATEGORIES = 12
MAX_CELLS = 400

Column = Any  # One value per image: a list, an array or a Series.


@dataclasses.dataclass(frozen=True)
class Cell:
    """The pairs within one group that join categories `a` and `b`; without them, all its pairs."""

    group: int
    a: int | None = None
    b: int | None = None

    def gather(self, table: Shaped[np.ndarray, "kinds kinds ..."]) -> np.ndarray:
        """Add up this cell's entries of a table over ordered pairs of categories."""
        if self.a is None:
            return table.sum((0, 1))
        if self.a == self.b:
            return table[self.a, self.a]
        return table[self.a, self.b] + table[self.b, self.a]


@dataclasses.dataclass(frozen=True)
class Labels:
    """Integer codes for each image.

    Subjects are numbered group by group, so that each group's are one range. The category after
    the last named one stands for "no label".
    """

    subject: Int[np.ndarray, " images"]
    category: Int[np.ndarray, " images"]
    subject_names: pd.Index
    group_of_subject: Int[np.ndarray, " subjects"]
    groups: tuple[str, ...]
    categories: tuple[str, ...]
    attribute: str
    notes: tuple[Note, ...]

    @property
    def kinds(self) -> int:
        return len(self.categories) + 1

    @property
    def pair_types(self) -> list[tuple[int, int]]:
        return list(itertools.combinations_with_replacement(range(len(self.categories)), 2))

    @property
    def cells_per_group(self) -> int:
        return len(self.pair_types) + 1

    @property
    def cells(self) -> list[Cell]:
        return [cell for group in range(len(self.groups)) for cell in self.cells_of(group)]

    def cells_of(self, group: int) -> list[Cell]:
        return [Cell(group, a, b) for a, b in (*self.pair_types, (None, None))]

    @functools.cached_property
    def group(self) -> Int[np.ndarray, " images"]:
        return self.group_of_subject[self.subject]

    @functools.cached_property
    def images_per_subject(self) -> Int[np.ndarray, "kinds subjects"]:
        shape = self.kinds, len(self.subject_names)
        flat = np.ravel_multi_index((self.category, self.subject), shape)
        return np.bincount(flat, minlength=shape[0] * shape[1]).reshape(shape)

    def subjects_of(self, group: int) -> slice:
        return slice(*np.searchsorted(self.group_of_subject, [group, group + 1]))

    def sides(self, cell: Cell) -> tuple[np.ndarray, np.ndarray]:
        """For each subject of the cell's group, the number of images on each side of its pairs."""
        images = self.images_per_subject[:, self.subjects_of(cell.group)]
        if cell.a is None:
            return images.sum(0), images.sum(0)
        return images[cell.a], images[cell.b]

    def pairs_per_subject(self, cell: Cell) -> tuple[np.ndarray, np.ndarray]:
        """Each subject's genuine pairs, and the impostor pairs that the subject is part of."""
        a, b = self.sides(cell)
        if cell.a == cell.b:
            return a * (a - 1) // 2, a * (a.sum() - a)
        return a * b, a * (b.sum() - b) + b * (a.sum() - a)

    @functools.cached_property
    def places(self) -> Int[np.ndarray, "kinds kinds"]:
        """The row of a table by types for two categories. Unlabelled pairs have the last."""
        table = np.full((self.kinds, self.kinds), len(self.pair_types))
        for place, (a, b) in enumerate(self.pair_types):
            table[a, b] = table[b, a] = place
        return table

    def place(self, cell: Cell) -> int:
        return int(self.places[(-1, -1) if cell.a is None else (cell.a, cell.b)])

    def place_of(self, first: np.ndarray, second: np.ndarray) -> Int[np.ndarray, " pairs"]:
        return self.places.take(self.category[first] * self.kinds + self.category[second])

    def key_of(self, one: np.ndarray, other: np.ndarray) -> Int[np.ndarray, " pairs"]:
        """A number for each two subjects: the lower times the subjects, plus the higher."""
        lower = np.minimum(one, other).astype(np.int64)
        return lower * len(self.subject_names) + np.maximum(one, other)

    def by_type(
        self, place: np.ndarray, subject: np.ndarray, weights: np.ndarray | None = None
    ) -> Shaped[np.ndarray, "types subjects"]:
        """Count pairs, or add up their weights, under their type and under all pairs."""
        subjects = len(self.subject_names)
        table = np.bincount(place * subjects + subject, weights, self.cells_per_group * subjects)
        table = table.reshape(-1, subjects)
        table[-1] = table.sum(0)
        return table

    def by_cell(self, table: Shaped[np.ndarray, "... types subjects"]) -> Shaped[np.ndarray, " n"]:
        """Add up each group's subjects, in the order of `cells`."""
        sums = [table[..., self.subjects_of(group)].sum(-1) for group in range(len(self.groups))]
        return np.stack(sums, -2).ravel()

    def select(self, keep: Bool[np.ndarray, " images"]) -> "Labels":
        """Some of the images, with every code unchanged."""
        return dataclasses.replace(self, subject=self.subject[keep], category=self.category[keep])

    def describe(self, cell: Cell) -> dict[str, str]:
        """The columns that name a cell in every result table."""
        a, b = ("" if side is None else self.categories[side] for side in (cell.a, cell.b))
        pair = ALL if cell.a is None else f"{a}-{b}"
        group = self.groups[cell.group]
        return {"attribute": self.attribute, "group": group, "pair": pair, "a": a, "b": b}


def encode_labels(
    subject: Column,
    category: Column | None,
    group: Column | None = None,
    sex: Column | None = None,
    attribute: str = "hair",
) -> Labels:
    """Check and number the labels, which may be spelt in any way that a manifest's may."""
    table = tidy_labels(subject, category, group, sex, attribute)
    person, people = _encode(table["subject"])
    notes: list[Note] = []

    kind, categories = _encode(table["category"])
    if attribute == "hair":
        kind, categories = np.array([*map(HAIR.index, categories), -1])[kind], pd.Index(HAIR)
        if sex is not None:
            kind, notes = _of_men(kind, person, table["sex"])
    if len(categories) > MAX_CATEGORIES:
        raise HairjaxError(
            f"{attribute} has {len(categories):,} categories and the limit is {MAX_CATEGORIES}: "
            "merge them into bands"
        )

    place, group_names = _encode(table["group"])
    groups = list(group_names)
    if ungrouped := int((place < 0).sum()):
        if groups:
            said = "{images:,} images have no group, and are audited as “{group}”."
            notes.append(note("no_group", said, images=ungrouped, group=NO_GROUP))
        place = np.where(place < 0, len(groups), place)
        groups.append(NO_GROUP if groups else ALL)

    group_of_person = np.empty(len(people), np.int64)
    group_of_person[person] = place
    order = np.argsort(group_of_person.astype(np.min_scalar_type(len(groups))), kind="stable")
    code = np.empty_like(order)
    code[order] = np.arange(len(order))
    labels = Labels(
        subject=code[person],
        category=np.where(kind < 0, len(categories), kind),
        subject_names=people[order],
        group_of_subject=group_of_person[order],
        groups=tuple(groups),
        categories=tuple(categories),
        attribute=attribute,
        notes=tuple(notes),
    )
    if (cells := len(groups) * labels.cells_per_group) > MAX_CELLS:
        raise HairjaxError(
            f"{len(groups):,} groups and {len(categories)} categories of {attribute} make "
            f"{cells:,} cells and the limit is {MAX_CELLS:,}: merge some, or audit a part at a time"
        )
    return labels


def _encode(column: Coded) -> tuple[np.ndarray, pd.Index]:
    """Codes into the sorted distinct texts, with -1 for no label."""
    codes, names = column
    order = pc.sort_indices(names).to_numpy()
    blanks = int(names[int(order[0])].as_py() == "")
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - blanks
    return ranks[codes], pd.Index(text_column(names.take(order[blanks:])))


def _of_men(hair: np.ndarray, person: np.ndarray, sex: Coded) -> tuple[np.ndarray, list[Note]]:
    """Women would all count as clean-shaven, and turn a gap between sexes into one of hair."""
    said_m, said_f = ((np.bincount(person, sex.says(name)) > 0)[person] for name in "MF")
    is_man, woman, is_unknown = said_m & ~said_f, said_f & ~said_m, said_m == said_f
    labelled = hair >= 0
    left_out = note(
        "women_left_out",
        "Hair pair types leave out {women:,} images of women ({labelled_women:,} labelled) and "
        "{unknown:,} of unknown sex ({labelled_unknown:,} labelled).",
        women=int(woman.sum()),
        labelled_women=int((woman & labelled).sum()),
        unknown=int(is_unknown.sum()),
        labelled_unknown=int((is_unknown & labelled).sum()),
    )
    return np.where(is_man, hair, -1), [] if is_man.all() else [left_out]
