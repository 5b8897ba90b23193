"""The images of a score table, with their subjects, from the table itself or from a dataset."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence, Set
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from jaxtyping import Int
from scipy.sparse import coo_array, csgraph

from hairjax.columns import brief, text_column
from hairjax.data.dataset import LABELS, Dataset
from hairjax.data.layout import assemble
from hairjax.data.manifest import matching_rows, tidy_manifest
from hairjax.data.scores.rows import ScoreRows
from hairjax.data.tables import column_name
from hairjax.data.user_labels import match_names
from hairjax.errors import HairjaxError
from hairjax.spelling import refuse_na_among_names, tidy_column

logger = logging.getLogger(__name__)

MADE_UP_SUBJECTS = 1000

Subjects = Literal["dataset", "columns", "folder", "prefix", "links", "unknown"]
_RULES: dict[Subjects, str] = {"folder": r"^(.*)/[^/]*$", "prefix": r"^(?:.*/)?([^/]*)_[^/]*$"}


@dataclasses.dataclass(frozen=True)
class ScoredImages:
    """A dataset of the images that a table names, or of stand-ins where it names none.

    Attributes:
        subjects: what told who is in each image.
        positions: for each entry of the table, one of the dataset's `positions`; -1 if left out.
            With unknown subjects, it is the first of `MADE_UP_SUBJECTS` in a row.
    """

    rows: ScoreRows
    dataset: Dataset
    subjects: Subjects
    positions: Int[np.ndarray, " entries"]

    @property
    def has_names(self) -> bool:
        """Whether an image of the dataset is one photo."""
        return "path" in self.rows.layout.sides and self.subjects != "unknown"

    def __iter__(self) -> Iterator[np.ndarray]:
        """The table's records, with the dataset's positions for entries."""
        dealt = np.zeros(2, np.int64)
        for records in self.rows.pairs:
            records = records.copy()
            for side in ("first", "second"):
                records[side] = self.positions[records[side]]
            records = records[(records["first"] >= 0) & (records["second"] >= 0)]
            if self.subjects == "unknown":
                dealt += _deal(records, dealt)
            yield records


def find_images(rows: ScoreRows, dataset: Dataset | None, where: Sequence[str]) -> ScoredImages:
    """The dataset's labels stand over the table's. Conditions on the table's choose its rows."""
    given = [] if dataset is None else dataset.manifest.columns.drop("path")
    entries = rows.entries.drop(columns=given, errors="ignore")
    entries = entries.assign(**{name: _tidied(entries[name], rows.source) for name in entries})
    own = {text: name for text in where if (name := column_name(text.partition("=")[0])) in entries}
    own = {text: name for text, name in own.items() if rows.layout.is_of_the_pair(name)}
    if own:
        entries = entries[matching_rows(entries, list(own), rows.source)]
    # An image may be in the pairs of several folds, all of which are chosen.
    loose = set(own.values()) - set(LABELS)
    if dataset is not None:
        subjects: Subjects = "dataset"
        dataset, places = _in_dataset(entries, dataset, rows.source, loose)
    else:
        subjects, people = _subjects(rows, entries)
        if people is None:
            manifest, places = _made_up(entries)
        else:
            manifest, places = _manifest(rows, entries.assign(subject=people), loose)
        dataset = assemble(manifest, Path(rows.source), Path())
    positions = np.full(len(rows.entries), -1, np.int32)
    positions[entries.index] = dataset.positions[places]
    if rows.layout.label and subjects in ("dataset", "columns"):
        _refuse_wrong_labels(rows, dataset.manifest.take(places).set_axis(entries.index))
    return ScoredImages(rows, dataset, subjects, positions)


def _tidied(cells: pd.Series, source: str) -> pd.Series:
    if cells.name in ("path", "subject") and (cells == "").any():
        raise HairjaxError(
            f"{source} has a row that lacks a {cells.name}: fill it in, or remove it"
        )
    if cells.name == "path":
        return cells.str.replace("\\", "/").str.replace(r"^(\./)+", "", regex=True)
    return tidy_column(str(cells.name), cells, source).set_axis(cells.index)


def _in_dataset(
    entries: pd.DataFrame, dataset: Dataset, source: str, loose: Set[str]
) -> tuple[Dataset, np.ndarray]:
    if "path" not in entries:
        raise HairjaxError(f"{source} names no images to find in --data: add path1 and path2")
    codes, names = pd.factorize(entries["path"])
    paths = dataset.manifest["path"]
    found = pd.Index(paths).get_indexer(names)
    if (found < 0).any():
        found = match_names(paths, pd.DataFrame({"path": names}), Path(dataset.source))
    if (found < 0).any():
        raise HairjaxError(
            f"{source} names {(found < 0).sum():,} image(s) that {dataset.source} lacks, such as "
            f"{brief(names[found < 0][0])}: add them to it, or remove their rows"
        )
    named, places = np.unique_inverse(found[codes])
    columns = _one_value_each(entries.drop(columns="path"), places, entries["path"], source, loose)
    return dataclasses.replace(dataset.select(named), pairs=None).with_columns(**columns), places


def _subjects(rows: ScoreRows, entries: pd.DataFrame) -> tuple[Subjects, pd.Series | None]:
    """Each entry's subject. A rule on the names counts only if the pairs bear it out."""
    if "subject" in entries:
        return "columns", entries["subject"]
    if "path" not in entries:
        return "unknown", None
    guesses = {rule: entries["path"].str.extract(pattern)[0] for rule, pattern in _RULES.items()}
    guesses = {rule: people for rule, people in guesses.items() if people.notna().all()}
    if rows.layout.label:
        guesses["links"] = _linked(rows, entries)
        agreeing = (guess for guess in guesses.items() if _first_wrong(rows, guess[1]) is None)
        return next(agreeing, ("unknown", None))
    return _by_names_alone(rows, guesses)


def _by_names_alone(
    rows: ScoreRows, guesses: dict[Subjects, pd.Series]
) -> tuple[Subjects, pd.Series]:
    """A rule must find both kinds of pair, and two that do must find the same."""
    kinds = {}
    for rule, people in guesses.items():
        packed = [np.packbits(is_same) for _, is_same in _with_sameness(rows, people)]
        genuine = sum(int(np.bitwise_count(bits).sum()) for bits in packed)
        if 0 < genuine < sum(len(records) for records, _ in _with_sameness(rows, people)):
            kinds[rule] = np.concatenate(packed).tobytes()
    if len(set(kinds.values())) != 1:
        reason = "could be the folder or the name before its last _" if kinds else "is unknown"
        raise HairjaxError(
            f"{rows.source}: the subject of {brief(rows.entries['path'][0])} {reason}: give "
            "--data, or add the columns subject1 and subject2, or label (1 genuine, 0 impostor)"
        )
    rule = next(iter(kinds))
    return rule, guesses[rule]


def _with_sameness(rows: ScoreRows, people: pd.Series) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The records of the entries in `people`, and whether each has one subject on both sides."""
    person = np.full(len(rows.entries), -1)
    person[people.index] = pd.factorize(people)[0]
    for records in rows.pairs:
        one, other = person[records["first"]], person[records["second"]]
        is_kept = (one >= 0) & (other >= 0)
        yield records[is_kept], (one == other)[is_kept]


def _first_wrong(rows: ScoreRows, people: pd.Series) -> np.void | None:
    for records, is_same in _with_sameness(rows, people):
        if len(wrong := records[records["is_genuine"] != is_same]):
            return wrong[0]
    return None


def _refuse_wrong_labels(rows: ScoreRows, images: pd.DataFrame) -> None:
    if (wrong := _first_wrong(rows, images["subject"])) is not None:
        two = images.loc[[wrong["first"], wrong["second"]]]
        paths = " and ".join(map(brief, two["path"])) if "path" in rows.entries else "a pair"
        raise HairjaxError(
            f"{rows.source} labels {paths} as {'genuine' if wrong['is_genuine'] else 'impostors'}, "
            f"but the subjects are {' and '.join(map(brief, two['subject']))}: mend whichever is "
            f"wrong, or remove the column {rows.layout.label!r}"
        )


def _linked(rows: ScoreRows, entries: pd.DataFrame) -> pd.Series:
    """Images that a chain of genuine pairs joins are one subject, named after the first of them."""
    person, names = np.zeros(len(rows.entries), int), entries["path"]
    person[entries.index] = pd.factorize(names)[0]
    for records, _ in _with_sameness(rows, names):
        links = tuple(person[records[side][records["is_genuine"]]] for side in ("first", "second"))
        graph = coo_array((np.ones(len(links[0])), links), shape=(len(person), len(person)))
        person = csgraph.connected_components(graph, directed=False)[1][person]
    return names.groupby(person[entries.index]).transform("first")


def _manifest(
    rows: ScoreRows, entries: pd.DataFrame, loose: Set[str]
) -> tuple[pd.DataFrame, np.ndarray]:
    """A group that is given for a pair makes someone in two groups two subjects, as in RFW."""
    if "path" not in entries:
        refuse_na_among_names(pd.Index(entries["subject"].unique()))
        places = entries.groupby(list(entries), sort=False).ngroup()
        entries = entries.assign(path=entries["subject"] + "#" + places.astype(str))
    if rows.layout.is_of_the_pair("group"):
        stated = entries["group"].where(entries["group"] != "")
        is_in_two = stated.groupby(entries["subject"]).transform("nunique") > 1
        if people := entries["subject"][is_in_two].nunique():
            logger.warning(
                f"{rows.source}: {people:,} subject(s) count once in each of their groups"
            )
        suffix = (" (" + entries["group"] + ")").where(is_in_two, "")
        entries = entries.assign(subject=entries["subject"] + suffix, path=entries["path"] + suffix)
    places = pd.factorize(entries["path"], sort=True)[0]
    manifest = pd.DataFrame(_one_value_each(entries, places, entries["path"], rows.source, loose))
    return tidy_manifest(manifest, rows.source), places


def _one_value_each(
    entries: pd.DataFrame, images: np.ndarray, names: pd.Series, source: str, loose: Set[str]
) -> dict[str, pd.Series]:
    """Each column by image. A row may leave out what another says."""
    columns = {}
    for name, cells in entries.items():
        stated = cells.where(cells != "").groupby(images).first().fillna("")
        is_other = (cells != "") & (cells != stated.take(images).set_axis(cells.index))
        if is_other.any() and name not in loose:
            at = int(np.argmax(is_other))
            raise HairjaxError(
                f"{source} gives {brief(names.iloc[at])} the {name} {brief(stated[images[at]])} in "
                f"one row and {brief(cells.iloc[at])} in another: give each image one"
            )
        columns[str(name)] = text_column(stated)
    return columns


def _made_up(entries: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """The statistics go by subject, so the pairs of unknown people are dealt out to stand-ins."""
    entries = entries.assign(path="")
    kinds = entries.groupby(list(entries), sort=False).ngroup().to_numpy()
    distinct = entries.drop_duplicates()
    manifest = distinct.loc[distinct.index.repeat(MADE_UP_SUBJECTS)].reset_index(drop=True)
    number = text_column(manifest.index % MADE_UP_SUBJECTS)
    subject = manifest.get("group", "") + "#" + number
    return manifest.assign(
        path=text_column(manifest.index), subject=subject
    ), kinds * MADE_UP_SUBJECTS


def _deal(records: np.ndarray, before: Int[np.ndarray, " 2"]) -> Int[np.ndarray, " 2"]:
    """Move each pair to one stand-in, or to two, in place. Returns the pairs of each kind."""
    is_genuine = records["is_genuine"]
    turn = np.where(is_genuine, before[0] + is_genuine.cumsum(), before[1] + (~is_genuine).cumsum())
    round_, one = np.divmod(turn, MADE_UP_SUBJECTS)
    step = np.where(is_genuine, 0, 1 + round_ % (MADE_UP_SUBJECTS - 1))
    records["first"] += one
    records["second"] += (one + step) % MADE_UP_SUBJECTS
    return np.array([is_genuine.sum(), (~is_genuine).sum()])
