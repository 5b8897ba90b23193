"""Which images an audit scores, and why it leaves out the rest."""

import dataclasses
import hashlib
import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int, Shaped

from hairjax.audit.options import AuditOptions
from hairjax.columns import brief
from hairjax.data import Dataset
from hairjax.data.copies import Copies, find_copies, group_copies
from hairjax.errors import HairjaxError
from hairjax.notes import Note, note, warning
from hairjax.runs.seen import Seen
from hairjax.scoring.labels import Labels

logger = logging.getLogger(__name__)

Images = Bool[np.ndarray, " images"]

# A report is passed around, so these sentences count, and name nobody. left_out.csv names.
_REASONS = {
    "trained_on": (
        "trained",
        "{images:,} image(s) of {subjects:,} subject(s) seen in training, which flatter the result",
    ),
    "disputed_copies": (
        "copies",
        "{images:,} image(s) that are filed under two subjects, so that a label must be wrong",
    ),
    "copies": (
        "copies",
        "{images:,} image(s) that copy another of the same subject, which inflates genuine scores",
    ),
    "per_subject": (
        "per_subject",
        "{images:,} image(s) of {subjects:,} subject(s), to keep at most {most} of a subject in "
        "each category",
    ),
}


@dataclasses.dataclass(frozen=True)
class Selection:
    """For each image, the reason that it is left out, or "" if it is scored."""

    manifest: pd.DataFrame
    reason: Shaped[np.ndarray, " images"]
    notes: tuple[Note, ...] = ()

    @property
    def keep(self) -> Images:
        return self.reason == ""

    @property
    def left_out(self) -> pd.DataFrame:
        table = self.manifest[["path", "subject"]].assign(reason=self.reason)
        return table[~self.keep].reset_index(drop=True)

    def without(self, images: Images, reason: str, options: AuditOptions) -> "Selection":
        """Leave these images out and count them, unless the user insists on them."""
        images, (check, words) = images & self.keep, _REASONS[reason]
        if not images.any():
            return self
        subjects = self.manifest["subject"][images].nunique()
        counts = {"images": int(images.sum()), "subjects": subjects, "most": options.per_subject}
        if check in options.insist:
            kept = warning(f"{reason}_kept", f"Kept on request: {words}.", **counts)
            return dataclasses.replace(self, notes=(*self.notes, kept))
        if self.manifest["subject"][self.keep & ~images].nunique() < 2 and check != "per_subject":
            raise HairjaxError(
                f"no pair of subjects is left to audit without the {words.format(**counts)}: use "
                f"another test set, or add --insist {check}",
                "nothing_left",
                reason=reason,
            )
        said = (note if check == "per_subject" else warning)(
            reason, f"Left out: {words}.", **counts
        )
        return Selection(self.manifest, np.where(images, reason, self.reason), (*self.notes, said))


def everyone(dataset: Dataset) -> Selection:
    return Selection(dataset.manifest, np.full(len(dataset), "", object))


def without_trained(
    dataset: Dataset, whole: Dataset, seen: Seen | None, options: AuditOptions
) -> Selection:
    """`whole` is the dataset before `where`, whose other images may show who a subject is."""
    chosen = everyone(dataset)
    if seen is None:
        return chosen
    subjects = chosen.manifest["subject"]
    chosen = chosen.without(
        subjects.isin(seen.subjects_in(whole, dataset)).to_numpy(), "trained_on", options
    )
    unsure = subjects[chosen.keep & subjects.isin(seen.same_numbers(dataset))].nunique()
    said = (
        "{subjects:,} test subject(s) have the number of a training subject. The run keeps no "
        "record of its images, so they count as other people."
    )
    notes = [warning("same_numbers", said, subjects=unsure)] * (unsure > 0)
    return dataclasses.replace(chosen, notes=(*chosen.notes, *notes))


def without_copies(chosen: Selection, copies: Copies, options: AuditOptions) -> Selection:
    """Keep one of each set of copies, or none if they are filed under several subjects."""
    chosen = chosen.without(copies.is_disputed, "disputed_copies", options)
    return chosen.without(copies.is_repeat & ~copies.is_disputed, "copies", options)


def capped(chosen: Selection, labels: Labels, options: AuditOptions) -> Selection:
    """The draw depends on subjects and file names alone, and not on the table's order."""
    if options.per_subject is None:
        return chosen
    table = chosen.manifest
    names = table["subject"] + "/" + table["path"].str.replace(r"^.*/", "", regex=True)
    lots = table[["path"]].assign(
        lot=pd.util.hash_array(names.to_numpy(object)), who=labels.subject, kind=labels.category
    )
    place = lots[chosen.keep].sort_values(["lot", "path"]).groupby(["who", "kind"]).cumcount()
    is_extra = (place >= options.per_subject).reindex(table.index, fill_value=False)
    return chosen.without(is_extra.to_numpy(), "per_subject", options)


def copies_in(dataset: Dataset, embeddings: Sequence[np.ndarray]) -> Copies:
    """Copies by their pixels, or by identical embeddings where an image cannot be read."""
    subjects = dataset.manifest["subject"]
    by_pixels = find_copies(dataset) if _has_any_image(dataset) else _none_readable(len(dataset))
    missing = by_pixels.unreadable
    if dataset.pairs is not None:  # Its subjects are a guess, so two may well share a photo.
        by_pixels = by_pixels._replace(is_disputed=np.zeros(len(dataset), bool))
    if missing.any() and not missing.all():
        first = brief(dataset.manifest["path"][missing].iloc[0], 200)
        logger.warning(f"{missing.sum():,} image(s) are missing or damaged, such as {first}")
    telling = [values for values in embeddings if _tells_images_apart(values)]
    if not missing.any() or not telling:
        return by_pixels
    twin = _first_identical(telling)[by_pixels.original]
    same = group_copies(twin, subjects)
    return same._replace(is_disputed=same.is_disputed | by_pixels.is_disputed, unreadable=missing)


def refuse_stand_ins(dataset: Dataset, copies: Copies, values: np.ndarray, origin: str) -> None:
    """One vector for several people's different pictures is what a pipeline writes on failing."""
    if dataset.pairs is not None or copies.unreadable.all() or not _tells_images_apart(values):
        return
    twin, subject = _first_identical([values]), pd.factorize(dataset.manifest["subject"])[0]
    is_other = (subject[twin] != subject) & ~copies.is_disputed & ~copies.unreadable
    if is_other.sum() > 1:
        raise HairjaxError(
            f"{origin} gives {is_other.sum():,} different pictures, such as "
            f"{brief(dataset.manifest['path'][is_other].iloc[0])}, the very embedding of another "
            "person's, which probably stands for a failure: embed them again, leave them out, or "
            "add --insist copies",
            "stand_in",
        )


def _has_any_image(dataset: Dataset) -> bool:
    """Judged on a sample, since failing to open a million files takes long."""
    sample = dataset.select(np.arange(0, len(dataset), len(dataset) // 256 + 1))
    return bool((sample.readable_hashes != b"").any())


def _none_readable(images: int) -> Copies:
    return Copies(np.arange(images), np.zeros(images, bool), np.ones(images, bool))


def _first_identical(embeddings: Sequence[np.ndarray]) -> Int[np.ndarray, " images"]:
    """For each image, the first whose row is the same in every array."""
    twin, first_with = np.arange(len(embeddings[0])), dict[bytes, int]()
    starts = pd.DataFrame(embeddings[0][:, :4].astype(np.float64))
    for image in np.flatnonzero(starts.duplicated(keep=False)):
        digest = hashlib.sha256(b"".join(values[image].tobytes() for values in embeddings))
        twin[image] = first_with.setdefault(digest.digest(), int(image))
    return twin


def _tells_images_apart(values: np.ndarray) -> bool:
    """Short codes, and the embeddings of a matcher that has collapsed, are equal by chance."""
    sample = np.sort(values[:: len(values) // 256 + 1], axis=0)
    levels = np.median(1 + (sample[1:] != sample[:-1]).sum(0))
    return bool(levels > len(sample) / 2 or values.shape[1] * np.log2(levels) >= 256)
