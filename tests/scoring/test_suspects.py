import numpy as np
import pandas as pd
import pytest

from hairjax import scoring
from hairjax.scoring.suspects import TWO_NAMES, WRONG_NAME, with_paths
from tests.scoring.brute_force import Sample, sample


def clean(seed, subjects=120):
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(subjects), 6)
    vectors = rng.normal(size=(subjects, 128))[person] + 0.6 * rng.normal(size=(len(person), 128))
    hair = np.where(person % 3, "CS", "FH")
    return Sample(vectors, np.char.add("no. ", person.astype(str)), hair, np.full(len(hair), "all"))


@pytest.mark.parametrize("faces", [clean(0), clean(1, 30), sample(0, 200), sample(1, noise=2)])
def test_right_labels_are_not_suspected(faces):
    assert scoring.audit(*faces.arrays).suspects.empty


def test_wrong_labels_are_listed_and_the_tests_repeated_without_their_pairs():
    faces = clean(2)
    faces.subject[:3], faces.subject[10] = "alias", "no. 5"
    result = scoring.audit(*faces.arrays, threshold=0.2)
    found = with_paths(result.suspects, [f"{row}.jpg" for row in range(len(faces.hair))])
    assert found[["kind", "subject", "other_subject", "pairs_affected"]].values.tolist() == [
        [TWO_NAMES, "alias", "no. 0", 9],
        [WRONG_NAME, "no. 5", "no. 1", 11],
    ]
    assert found["path"][1] == "10.jpg"

    is_kept = np.ones(faces.scores.shape, bool)
    is_kept[:3, 3:6] = is_kept[6:10, 10] = is_kept[10, 11] = is_kept[10, 30:36] = False
    cells = [
        [faces.scores[mask & is_kept] for mask in faces.masks("all", kind, kind)]
        for kind in ("CS", "FH")
    ]
    fmr = [np.mean(impostor >= 0.2) for _, impostor in cells]
    dprime = [(g.mean() - i.mean()) / np.sqrt((g.var() + i.var()) / 2) for g, i in cells]
    same_two = "pair == 'CS-CS' and other_pair == 'FH-FH'"
    assert result.ratios.query(same_two)["without_suspects"].iloc[0] == pytest.approx(
        fmr[0] / fmr[1]
    )
    assert result.gaps["without_suspects"][0] == pytest.approx(dprime[0] - dprime[1], abs=1e-4)


def test_a_finding_that_rests_on_suspects_does_not_hold():
    faces = clean(3)
    is_renamed = (faces.hair == "FH") & (np.arange(720) % 6 < 3) & (np.arange(720) < 540)
    faces.subject = np.where(is_renamed, np.char.add(faces.subject, " again"), faces.subject)
    ratios = scoring.audit(*faces.arrays, threshold=0.24).ratios.query("metric == 'fmr'")
    assert ratios["distinguishable"].any()
    assert not ratios["holds_without_suspects"].any()


def test_lfw_has_its_known_wrong_labels(shared):
    manifest = pd.read_csv(shared / "data/lfw/manifest.csv")
    keep = manifest["subject"].str.match("[A-C]|R|S[eu]|Joseph").to_numpy()
    embeddings = np.load(shared / "data/lfw/dlib_embeddings.npy")[keep]
    found = scoring.audit(embeddings, manifest["subject"][keep], None).suspects
    named = set(zip(found["subject"], found["other_subject"], strict=True))
    assert named >= {
        ("Carlos_Beltran", "Raul_Ibanez"),
        ("Choi_Sung-hong", "Sung_Hong_Choi"),
        ("Joseph_Blatter", "Sepp_Blatter"),
        ("Recep_Tayyip_Erdogan", "Abdullah_Gul"),
    }
    assert len(found) < 20
