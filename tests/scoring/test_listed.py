import numpy as np
import pandas as pd
import pytest

from hairjax.scoring import listed
from hairjax.scoring.faces import check_faces
from hairjax.scoring.full_audit import audit_faces, audit_scores
from hairjax.scoring.genuine import ScoredPairs
from hairjax.scoring.labels import encode_labels
from hairjax.scoring.scores import Scale
from hairjax.scoring.targets import OperatingPoint
from tests.scoring.brute_force import sample

TABLES = [
    "dprime",
    "gaps",
    "within",
    "rates",
    "ratios",
    "fairness",
    "thresholds",
    "between_groups",
    "suspects",
]


def embedded(faces):
    return check_faces(faces.embeddings, encode_labels(faces.subject, faces.hair, faces.group))


@pytest.mark.parametrize("kept", [listed.MAX_KEPT, 10])
def test_all_pairs_listed_give_the_tables_of_the_embeddings(kept, monkeypatch):
    monkeypatch.setattr(listed, "MAX_KEPT", kept)
    faces = embedded(sample(0, subjects=100))
    first, second = np.indices((len(faces.rows),) * 2).reshape(2, -1)  # Twice, and with themselves.
    point = OperatingPoint([1e-2, 1e-3])
    ours = audit_scores({"m": listed.listed_scores(faces, first, second)}, point)
    theirs = audit_faces({"m": faces}, point)
    # Float32 can put a pair into the histogram's next bin.
    np.testing.assert_allclose(ours.rates.pop("eer"), theirs.rates.pop("eer"), atol=2e-4)
    for name in TABLES:
        assert len(getattr(theirs, name)) or name == "suspects"
        pd.testing.assert_frame_equal(
            getattr(ours, name), getattr(theirs, name), rtol=1e-4, atol=1e-5, obj=name
        )


SCALES = {
    "whole numbers": (lambda cosine: np.round(40 * cosine + 50), -1),
    "thousands": (lambda cosine: 1e6 + 3000 * cosine, -1),
    "probabilities": (lambda cosine: np.exp(80 * (cosine - 1)), -1),
    "distances": (lambda cosine: np.sqrt(2 - 2 * cosine), 1),
}


@pytest.mark.parametrize("kind", SCALES)
def test_some_pairs_on_any_scale_match_brute_force(kind):
    (rescaled, sign), faces, rng = SCALES[kind], sample(1, subjects=100), np.random.default_rng(0)
    labels, scale = embedded(faces).labels, Scale("score", 0.0, sign)
    is_listed = np.triu(rng.random(faces.scores.shape) < 0.6, 1)
    distances = sign * rescaled(faces.scores.clip(max=1))
    distances[rng.random(distances.shape) < 0.03] = np.nan
    pairs = ScoredPairs(*np.nonzero(is_listed), distances[is_listed])
    chunks = (
        [pairs.take(part) for part in np.array_split(np.flatnonzero(which), 3)]
        for which in listed.kinds_of(labels, pairs.first, pairs.second)
    )
    result = audit_scores({"m": listed.ListedScores(labels, *chunks, scale)}, OperatingPoint(0.01))

    everyone = np.concatenate([distances[is_listed & faces.masks(g)[1]] for g in "AB"])
    rejected = np.sort(everyone)[len(everyone) // 100]
    for row, dprime in zip(result.rates.itertuples(), result.dprime["dprime"], strict=True):
        genuine, impostor = (distances[is_listed & x] for x in faces.masks(row.group, row.a, row.b))
        assert (row.n_genuine, row.n_impostor) == (len(genuine), len(impostor))
        assert row.failed_genuine == np.isnan(genuine).sum()
        assert (
            row.false_matches
            == (impostor < rejected).sum()
            == (impostor <= sign * row.threshold).sum()
        )
        assert row.false_non_matches == (~(genuine <= sign * row.threshold)).sum()
        genuine, impostor = (np.sort(x[~np.isnan(x)]) for x in (genuine, impostor))
        spread = np.sqrt((genuine.var() + impostor.var()) / 2)
        assert dprime == pytest.approx((impostor.mean() - genuine.mean()) / spread, rel=1e-6)
        cuts = np.append(-np.inf, np.union1d(genuine, impostor))
        fmr, tmr = (np.searchsorted(x, cuts, "right") / len(x) for x in (impostor, genuine))
        assert row.eer == pytest.approx(np.interp(1, fmr + tmr, fmr), abs=1e-3)
    if kind == "whole numbers":
        assert result.rates["threshold"][0] % 1 == 0.5
