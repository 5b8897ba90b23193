"""`review.html`: the faces whose labels matter most, on one page that can correct them."""

import base64
import hashlib
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from jaxtyping import Float

from hairjax.annotate import labels
from hairjax.annotate.corrections import stored_scores
from hairjax.data import Dataset
from hairjax.data.reviews import is_reviewed, spelt_out
from hairjax.files import write_text
from hairjax.report.page import fill_template

PAGE = "review.html"
# The page holds its pictures, so these bound its size whatever the dataset's.
MAX_PAIRED, MAX_DOUBTFUL = 900, 600
MIN_SIDE, MAX_SIDE = 4, 16  # Faces of one person and label.


def write_review(dataset: Dataset, path: Path, threshold: float) -> None:
    faces = _candidates(dataset.manifest, threshold)
    paired = choose_paired(faces)
    doubtful = choose_doubtful(faces.drop(paired.index))
    shown = pd.concat([paired, doubtful])
    cards = dict(zip(shown.index, _cards(dataset, shown), strict=True))

    def person(rows: pd.DataFrame) -> dict[str, Any]:
        smaller_first = ("FH", "CS") if rows["fh"].iat[0] < rows["cs"].iat[0] else ("CS", "FH")
        sides = {
            hair: [cards[i] for i in rows.index[rows["hair"] == hair]] for hair in smaller_first
        }
        return {**rows.iloc[0], "sides": sides}

    # The browser keeps unsaved work under this name, which applying that work changes.
    name = hashlib.sha256(repr([*cards.values()]).encode()).hexdigest()[:16]
    page = fill_template(
        "annotate/review.html",
        name=name,
        total=len(faces),
        shown=len(shown),
        groups=sorted(shown["group"].unique()),
        people={
            group: [person(own) for _, own in rows.groupby("subject", sort=False)]
            for group, rows in paired.groupby("group")
        },
        doubtful={
            group: [cards[i] for i in rows.index] for group, rows in doubtful.groupby("group")
        },
    )
    write_text(path, page)


def choose_paired(faces: pd.DataFrame) -> pd.DataFrame:
    """Faces of the people who have both labels, by the number of CS-FH pairs that they make.

    One wrong label on a person's smaller side makes a false pair with each face of the larger.
    People whose smaller side has been reviewed come last, so that each new page goes further.
    """
    faces = faces[faces["hair"] != "neither"]
    person, is_hairy = pd.factorize(faces["subject"])[0], (faces["hair"] == "FH").to_numpy()
    cs, fh = (np.bincount(person, side).astype(int)[person] for side in (~is_hairy, is_hairy))
    is_open = np.where(is_hairy, fh <= cs, cs <= fh) & ~faces["is_reviewed"]
    is_done = np.bincount(person, is_open)[person] == 0
    faces = faces.assign(cs=cs, fh=fh, pairs=cs * fh, is_done=is_done)[cs * fh > 0]
    faces = faces.sort_values(
        ["is_done", "pairs", "subject", "is_reviewed", "certainty"],
        ascending=[True, False, True, True, True],
    )
    room = np.minimum(faces["cs"], faces["fh"]).clip(MIN_SIDE, MAX_SIDE)
    faces = faces[faces.groupby(["subject", "hair"]).cumcount() < room]
    # The groups take turns, and a person is shown whole or not at all.
    turn = faces.groupby("group").cumcount().groupby(faces["subject"]).transform("min")
    faces = faces.loc[pd.concat([turn, faces["subject"]], axis=1).sort_values([0, "subject"]).index]
    return faces[faces["subject"].isin(faces["subject"][:MAX_PAIRED])]


def choose_doubtful(faces: pd.DataFrame) -> pd.DataFrame:
    """The least certain faces, with as many of each group and each kind of label as of another."""
    faces = faces.sort_values(["is_reviewed", "certainty"])
    turn = faces.groupby(["group", "hair", "is_unclear"]).cumcount()
    chosen = faces.assign(turn=turn).sort_values(["is_reviewed", "turn"]).head(MAX_DOUBTFUL)
    return chosen.sort_values(["is_reviewed", "certainty"])


def certainty(hair: pd.Series, scores: pd.DataFrame, threshold: float) -> Float[np.ndarray, " n"]:
    """How far the scores lie from another label: negative if they give it, 0 if there are none."""
    values = scores[list(labels.HAIR_SCORES)].to_numpy()
    clean, hairy = values[:, :2].min(axis=1) - threshold, threshold - values.max(axis=1)
    margin = np.select([hair == "CS", hair == "FH"], [clean, hairy], -np.maximum(clean, hairy))
    return np.nan_to_num(margin)


def _candidates(manifest: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """Every face but the women's, which no hair pair type counts."""
    scores, groups = stored_scores(manifest), labels.stated(manifest, "group")
    hair = labels.stated(manifest, "hair")
    faces = manifest[["path", "subject"]].assign(
        group=groups.mask(groups == "", "Everyone" if (groups == "").all() else "No group"),
        hair=spelt_out(hair),
        certainty=certainty(hair, scores, threshold),
        is_unclear=scores["no_beard"].isna(),
        is_reviewed=is_reviewed(manifest),
    )
    return faces[labels.stated(manifest, "sex") != "F"]


def _cards(dataset: Dataset, faces: pd.DataFrame) -> list[dict[str, Any]]:
    def picture(image: np.ndarray) -> str:
        jpeg = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
        return base64.b64encode(jpeg.tobytes()).decode()

    records = faces[["path", "subject", "hair", "is_unclear", "is_reviewed"]].to_dict("records")
    images = dataset.images(faces.index.to_numpy(int))
    return [
        {**face, "picture": picture(image)} for face, image in zip(records, images, strict=True)
    ]
