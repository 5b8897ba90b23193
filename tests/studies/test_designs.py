import hashlib

import numpy as np
import pandas as pd
import pytest

from hairjax.config import Design
from hairjax.data import open_dataset, write_synthetic
from hairjax.data.designs import (
    across_subjects,
    apply_design,
    choose_pool,
    design_pool,
    within_subjects,
)
from hairjax.errors import HairjaxError


def make_manifest(people):
    """`people` maps each subject to a list of (sex, hair, number of images)."""
    rows = [
        (f"{subject}/{sex}{hair}{number}.jpg", subject, sex, hair)
        for subject, kinds in people.items()
        for sex, hair, count in kinds
        for number in range(count)
    ]
    return pd.DataFrame(rows, columns=["path", "subject", "sex", "hair"])


@pytest.fixture(scope="module")
def manifest():
    men = {
        f"m{n}": [("M", "CS", 2 + n % 5), ("M", "FH", 2 + n % 7), ("M", "", 2)] for n in range(70)
    }
    women = {f"w{n}": [("F", "CS", 1 + n % 4), ("F", "", 2)] for n in range(20)}
    return make_manifest(men | women)


@pytest.fixture(scope="module")
def pool(manifest):
    return choose_pool(manifest, men=20, women=10, images=4)


def counts(rows):
    men = rows[rows["sex"] == "M"]
    return pd.crosstab(men["subject"], men["hair"]).reindex(columns=["CS", "FH"], fill_value=0)


def women(rows):
    return rows["path"][rows["sex"] == "F"].tolist()


def test_the_pool_has_the_asked_sizes(manifest, pool):
    assert counts(pool).to_numpy().tolist() == [[4, 4]] * 20
    assert pool[pool["sex"] == "F"].groupby("subject").size().tolist() == [4] * 10
    assert len(pool) == 200
    pd.testing.assert_frame_equal(pool, manifest.loc[pool.index])


@pytest.mark.parametrize("level", [0, 7, 20])
def test_across_subjects_each_man_has_one_hairstyle(pool, level):
    rows = across_subjects(pool, level, seed=1)
    assert sorted(counts(rows).to_numpy().tolist()) == [[0, 4]] * (20 - level) + [[4, 0]] * level
    assert women(rows) == women(pool)


@pytest.mark.parametrize("level", range(5))
def test_within_subjects_each_man_has_the_same_mix(pool, level):
    rows = within_subjects(pool, level, seed=1)
    assert counts(rows).to_numpy().tolist() == [[level, 4 - level]] * 20
    assert women(rows) == women(pool)


def test_the_designs_share_their_end_points_whatever_the_seed(pool):
    assert across_subjects(pool, 20, seed=0).equals(within_subjects(pool, 4, seed=1))
    assert across_subjects(pool, 0, seed=2).equals(within_subjects(pool, 0, seed=3))


@pytest.mark.parametrize("draw", [across_subjects, within_subjects])
def test_draws_are_uniform_over_seeds(pool, draw):
    level = 10 if draw is across_subjects else 2
    drawn = pd.concat(draw(pool, level, seed) for seed in range(60))
    shares = drawn["path"][drawn["sex"] == "M"].value_counts() / 60
    assert len(shares) == 160
    assert np.abs(shares - 0.5).max() < 4 * np.sqrt(0.25 / 60)


def test_neither_row_order_nor_the_folder_changes_a_draw(manifest, pool):
    moved = manifest.sample(frac=1, random_state=0).reset_index(drop=True)
    moved = choose_pool(moved.assign(path="/elsewhere/" + moved["path"]), 20, 10, 4)
    for draw in (across_subjects, within_subjects):
        expected = "/elsewhere/" + draw(pool, 3, 5)["path"]
        assert draw(moved, 3, 5)["path"].tolist() == expected.tolist()


def test_the_draws_never_change(manifest, pool):
    """Published studies depend on them."""
    paths = [*across_subjects(pool, 9, 1)["path"], *within_subjects(pool, 2, 1)["path"]]
    assert hashlib.sha256(" ".join(paths).encode()).hexdigest()[:12] == "729a305ed783"
    assert not choose_pool(manifest, 20, 10, 4, seed=1).equals(pool)


def test_a_subject_has_the_sex_of_most_rows():
    people = {
        "man": [("M", "CS", 2), ("M", "FH", 2), ("F", "CS", 3)],
        "woman": [("F", "", 5), ("M", "CS", 2), ("M", "FH", 2)],
        "tie": [("F", "", 4), ("M", "CS", 2), ("M", "FH", 2)],
    }
    pool = choose_pool(make_manifest(people), men=1, women=1, images=2)
    assert pool.groupby(["subject", "sex"]).size().to_dict() == {("man", "M"): 4, ("woman", "F"): 2}
    with pytest.raises(HairjaxError, match="1 men have"):
        choose_pool(make_manifest(people), men=2, women=1, images=2)


def test_a_shortage_names_sizes_that_work(manifest):
    with pytest.raises(HairjaxError, match=r"16 men have 5 CS.*: 16 with 5; 30 with 4; 40 with 3$"):
        choose_pool(manifest, men=40, women=1, images=5)
    for men, images in ((16, 5), (30, 4), (40, 3)):
        assert len(counts(choose_pool(manifest, men, 1, images))) == men
    with pytest.raises(HairjaxError, match=r"15 women have 4 images.*15 with 4; 16 with 3$"):
        choose_pool(manifest, men=1, women=16, images=4)
    with pytest.raises(HairjaxError, match="needs the column 'hair'"):
        choose_pool(manifest.drop(columns="hair"))


def test_a_saved_pool_gives_the_same_training_set(tmp_path):
    dataset = open_dataset(write_synthetic(tmp_path / "faces", subjects=24, images_per_subject=6))
    design = Design("within", clean_shaven=1, men=8, women=3, images=2)
    design_pool(dataset, design).save_manifest(tmp_path / "pool.parquet")
    direct = apply_design(dataset, design, seed=3)
    from_pool = apply_design(open_dataset(tmp_path / "pool.parquet"), design, seed=3)
    assert len(direct) == 22
    assert direct.fingerprint() == from_pool.fingerprint()
    with pytest.raises(HairjaxError, match=r"at most design\.images"):
        apply_design(dataset, Design("within", clean_shaven=3, images=2), seed=0)
