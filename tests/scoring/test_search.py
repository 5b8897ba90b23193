import numpy as np
import pytest

from hairjax.errors import HairjaxError
from hairjax.scoring import search
from hairjax.scoring.faces import check_faces
from hairjax.scoring.labels import encode_labels
from hairjax.scoring.proportions import rate_interval
from tests.scoring.brute_force import sample


def searched(faces, role=None, fpir=0.1):
    labels = encode_labels(faces.subject, faces.hair, faces.group)
    if role is None:
        roles = search.first_images(labels, np.arange(len(faces.hair)))
    else:
        roles = search.by_role(labels, role == "gallery", role == "probe")
    plan = search.plan_searches(labels, *roles, fpir, role is not None)
    return search.search(check_faces(faces.embeddings, labels), plan, "m")


def one_by_one(faces, gallery, probes):
    """Each probe's best score with its own subject and with anyone else."""
    same = faces.subject[:, None] == faces.subject[gallery]
    scores = faces.scores[:, gallery]
    mate, other = (scores.max(1, where=x, initial=-np.inf) for x in (same, ~same))
    return mate, other, probes & same.any(1)


def check(table, faces, role=None, fpir=0.1, is_open=False):
    assert len(table) == 2 * 7
    for row in table.itertuples():
        gallery = (faces.hair == row.a) | (row.a == "")
        if role is None:
            seen = set()
            for image in np.flatnonzero(gallery):
                gallery[image] = faces.subject[image] not in seen
                seen.add(faces.subject[image])
        else:
            gallery &= role == "gallery"
        probes = ~gallery if role is None else role == "probe"
        probes = probes & ((faces.hair != "") | (row.a == ""))
        mate, other, mated = one_by_one(faces, gallery, probes)
        strangers = probes & ~mated if is_open else probes
        rejected = np.sort(other[strangers])[::-1][int(fpir * strangers.sum() + 1e-9)]
        assert rejected < row.threshold <= rejected + 1e-5
        assert not (
            (rejected + 1e-11 < other[strangers]) & (other[strangers] < row.threshold)
        ).any()

        cell = (faces.group == row.group) & ((faces.hair == row.b) | (row.b == ""))
        mated, strangers = mated & cell, strangers & cell
        assert (row.n_gallery, row.n_probes) == (gallery.sum(), mated.sum())
        assert row.n_non_mated == strangers.sum()
        assert row.rank1 == pytest.approx((mate > other + 1e-11)[mated].mean())
        assert row.fpir == pytest.approx((other >= row.threshold)[strangers].mean())
        person = np.unique_inverse(faces.subject[mated]).inverse_indices
        misses = np.bincount(person, mate[mated] < row.threshold)
        expected = np.ravel(rate_interval([misses], [np.bincount(person)]))
        assert (row.fnir, row.fnir_low, row.fnir_high) == pytest.approx(expected)


@pytest.mark.parametrize("shift", [0, 300], ids=["spread", "collapsed"])
def test_first_images_are_enrolled(shift):
    faces = sample(0, subjects=400, shift=shift)  # More than one tile of each.
    table = searched(faces)
    check(table, faces)
    assert table["fnir"].between(0.05, 0.95).all()


@pytest.mark.parametrize("is_open", [True, False])
def test_roles_are_obeyed(is_open):
    faces = sample(1, subjects=300)
    role = np.random.default_rng(0).choice(
        ["gallery", "probe", ""], len(faces.hair), p=[0.4, 0.5, 0.1]
    )
    if not is_open:
        role[~np.isin(faces.subject, faces.subject[role == "gallery"])] = ""
    check(searched(faces, role), faces, role, is_open=is_open)


def test_ties_go_against_the_matcher():
    faces = sample(2, subjects=200)
    faces.embeddings = np.sign(faces.embeddings)
    table = searched(faces)
    check(table, faces)


def test_a_thin_cell_says_why_it_has_no_figure():
    faces = sample(3, groups=1)
    faces.hair[(faces.hair == "FH") & (faces.subject != faces.subject[0])] = ""
    faces.hair[faces.subject == faces.subject[0]] = "FH"
    row = searched(faces).set_index("pair").loc["FH-FH"]
    assert np.isnan(row["fnir"]) and row["caveat"].startswith("undefined")


def test_a_search_with_nobody_to_find_is_refused():
    faces = sample(4)
    with pytest.raises(HairjaxError, match="no probe of an enrolled subject"):
        searched(faces, np.full(len(faces.hair), "gallery"))
    with pytest.raises(HairjaxError, match="--fpir is 5"):
        searched(faces, fpir=5)
