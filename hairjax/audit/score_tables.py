"""A table of scores as an audit's input: its images as a dataset, and its columns as matchers."""

import dataclasses
import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Int

from hairjax.audit import score_checks
from hairjax.audit.embeddings import Source
from hairjax.audit.labelling import stated
from hairjax.audit.options import AuditOptions
from hairjax.data import Dataset
from hairjax.data.scores.images import ScoredImages, find_images
from hairjax.data.scores.rows import read_score_rows
from hairjax.data.scores.spool import CHUNK_ROWS, Spool
from hairjax.data.tables import column_name
from hairjax.errors import HairjaxError
from hairjax.notes import Note
from hairjax.report.text import count
from hairjax.scoring.genuine import ScoredPairs
from hairjax.scoring.labels import ALL, Labels
from hairjax.scoring.listed import ListedScores, first_listings, kinds_of
from hairjax.scoring.scores import Scale

_MOST_PARTS = 128  # Each is an open file.


@dataclasses.dataclass(frozen=True)
class TabledScores:
    """The pairs that are audited. `scores` follow `ScoreTable.sources`."""

    labels: Labels
    scores: list[ListedScores]
    test_set: Source
    notes: list[Note]


@dataclasses.dataclass(frozen=True)
class ScoreTable:
    """A table that has been read. An audit chooses rows of `dataset`, then calls `select`."""

    images: ScoredImages
    options: AuditOptions
    name: str
    fingerprint: str

    @property
    def dataset(self) -> Dataset:
        return self.images.dataset

    @property
    def sources(self) -> list[Source]:
        kind = "distances" if self.options.distance else "similarities"
        first, *second = self.options.scores
        place = "two lists" if second else "a column of a table"
        is_one_file = not second and not isinstance(first, pd.DataFrame)
        names = self.images.rows.layout.scores.values()
        sha256 = self.fingerprint if is_one_file else None
        return [Source(name, f"{kind}, from {place}", self.fingerprint, sha256) for name in names]

    def select(self, chosen: Dataset, labels: Labels) -> TabledScores:
        """The pairs among the `chosen` images, which have these `labels`."""
        images, left_out = self.images, Counter[str]()
        chunks = _among(images, chosen.positions)
        if images.has_names:
            chunks = _each_once(chunks, len(images.rows.pairs), left_out)
        genuine, within, across = kinds = [Spool(images.rows.pairs.dtype) for _ in range(3)]
        for records in chunks:
            which = kinds_of(labels, records["first"], records["second"])
            if (records["is_genuine"] & ~which[0]).any():
                raise HairjaxError(
                    f"{images.rows.source} has a genuine pair in two groups: give each subject one"
                )
            for spool, is_of_kind in zip(kinds, which, strict=True):
                spool.append(records[is_of_kind])
        if not images.has_names:  # These count images.
            labels = dataclasses.replace(labels, notes=())
        scores, notes = [], score_checks.notes_on(images, left_out, len(across))
        for column, source in enumerate(self.sources):
            scale = score_checks.checked_scale(
                genuine, within, column, source.name, images, self.options
            )
            views = (
                _Column(genuine, column, scale),
                _Column(within, column, scale),
                _Column(across, column, scale),
            )
            is_independent = images.subjects == "unknown"
            scores.append(ListedScores(labels, *views, scale, is_independent, images.has_names))
        return TabledScores(labels, scores, self._describe(labels, sum(map(len, kinds))), notes)

    def _describe(self, labels: Labels, pairs: int) -> Source:
        size = count(pairs, "scored pair")
        if self.images.has_names:
            size += f" of {count(len(labels.subject), 'image')}"
        if self.images.subjects not in ("unknown", "links"):
            size += f" of {count(len(labels.subject_names), 'subject')}"
        if labels.groups != (ALL,):
            size += f" in {count(len(labels.groups), 'group')}"
        size += stated(self.dataset, self.options.where)
        labelled = self.dataset.manifest.to_csv(index=False, lineterminator="\n")
        digest = hashlib.sha256((self.fingerprint + labelled).encode()).hexdigest()
        return Source(self.name, size, digest)


def open_scores(dataset: Dataset | None, options: AuditOptions) -> ScoreTable:
    """Read `options.scores`. Labels come from `dataset` where it has them, else from the table."""
    also = [column_name(text.partition("=")[0]) for text in (options.attribute, *options.where)]
    rows = read_score_rows(
        options.scores, options.score_columns, options.failed_scores, also, dataset is not None
    )
    images = find_images(rows, dataset, options.where)
    if options.per_subject and not images.has_names:
        raise HairjaxError(f"--per-subject needs the names of images, which {rows.source} lacks")
    digest, names = hashlib.sha256(), []
    for table in options.scores:
        if isinstance(table, pd.DataFrame):
            digest.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
        else:
            with Path(table).open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        names.append("scores" if isinstance(table, pd.DataFrame) else Path(table).stem)
    return ScoreTable(images, options, " and ".join(names), digest.hexdigest())


@dataclasses.dataclass(frozen=True)
class _Column:
    spool: Spool
    column: int
    scale: Scale

    def __iter__(self) -> Iterator[ScoredPairs]:
        for records in self.spool:
            distance = self.scale.distance(records["scores"][:, self.column])
            yield ScoredPairs(records["first"].astype(int), records["second"].astype(int), distance)


def _among(images: ScoredImages, positions: Int[np.ndarray, " chosen"]) -> Iterator[np.ndarray]:
    """The records of pairs of chosen images, numbered as those are."""
    place = np.full(images.dataset.opened_length, -1, np.int32)
    place[positions] = np.arange(len(positions))
    for records in images:
        for side in ("first", "second"):
            records[side] = place[records[side]]
        yield records[(records["first"] >= 0) & (records["second"] >= 0)]


def _each_once(chunks: Iterable[np.ndarray], most: int, left_out: Counter) -> Iterator[np.ndarray]:
    """The first row of each pair of two images. Repeats meet in a part that fits in memory."""
    parts: list[Spool] = []
    for records in chunks:
        size = min(most // CHUNK_ROWS + 1, _MOST_PARTS)
        parts = parts or [Spool(records.dtype) for _ in range(size)]
        is_two = records["first"] != records["second"]
        left_out["self_pairs"] += int((~is_two).sum())
        records = records[is_two]
        part = ((records["first"] + records["second"]) % size).astype(np.uint8)
        ends = np.bincount(part, minlength=size).cumsum()[:-1]
        for spool, own in zip(
            parts, np.split(records[part.argsort(stable=True)], ends), strict=True
        ):
            spool.append(own)
    while parts:
        spool = parts.pop()
        records = spool.read(0, len(spool))
        chosen = first_listings(records["first"], records["second"])
        left_out["repeated_pairs"] += len(records) - len(chosen)
        yield records[chosen]
