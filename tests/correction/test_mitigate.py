import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import hairjax
from hairjax.audit.correction.trial import try_correction
from hairjax.audit.correction.verdict import judge
from hairjax.cli import main
from hairjax.inference.correction import Correction
from hairjax.mitigation import learning

SAMPLE = Path(__file__).with_name("format-1")
WIDTH = 24


def population(seed, bias, people=480):
    """A table and embeddings, in which a beard adds one shared direction and one of its own."""
    rng = np.random.default_rng(seed)
    subject = np.repeat(np.arange(people), 4)
    is_man = subject % 8 < 6
    is_bearded = is_man & (rng.random(len(subject)) < 0.4)
    values = rng.normal(size=(people, WIDTH))[subject] + 0.5 * rng.normal(
        size=(len(subject), WIDTH)
    )
    values[:, 0] += bias * is_bearded
    values[:, 1] += bias * is_bearded * rng.normal(0, 0.6, len(subject))
    table = {
        "path": [f"{row}.jpg" for row in range(len(subject))],
        "subject": [f"cast {seed} member {number}" for number in subject],
        "sex": np.where(is_man, "M", "F"),
        "group": np.where(subject % 2, "<b>", "A"),
        "hair": np.where(is_man, np.where(is_bearded, "FH", "CS"), ""),
    }
    return pd.DataFrame(table), values


def written(folder, seed=0, bias=4.0, **size):
    table, values = population(seed, bias, **size)
    table.to_csv(folder / f"{seed}.csv", index=False)
    np.save(folder / f"{seed}.npy", values)
    return {"data": folder / f"{seed}.csv", "embeddings": folder / f"{seed}.npy"}


def people_of(table):
    return table.assign(kind=table["hair"].mask(table["sex"] == "F", "women"))


def brute_force(table, values, fmr, half=None):
    """FMR and FNMR by pair type, at the threshold for `fmr` over all pairs within a group."""
    values = values / np.linalg.norm(values, axis=1, keepdims=True)
    i, j = np.triu_indices(len(table), 1)
    part = pd.factorize(table["group"])[0] * 2 + (0 if half is None else half)
    i, j = i[part[i] == part[j]], j[part[i] == part[j]]
    subject, kind = pd.factorize(table["subject"])[0], people_of(table)["kind"].to_numpy(str)
    scores, same = np.vecdot(values[i], values[j]), subject[i] == subject[j]
    matches = scores >= np.sort(scores[~same])[-int(fmr * (~same).sum())]
    bearded, women = (np.add(kind[i] == k, kind[j] == k, dtype=int) for k in ("FH", "women"))
    cells = {p: (bearded == n) & (women == 0) for n, p in enumerate(("CS-CS", "CS-FH", "FH-FH"))}
    cells |= {"women": women == 2, "all": women >= 0}
    rates = {p: (matches[c & ~same].mean(), 1 - matches[c & same].mean()) for p, c in cells.items()}
    return pd.DataFrame(rates, index=["fmr", "fnmr"]).T


def spread(rates):
    return rates["fmr"][:3].max() / rates["fmr"][:3].min()


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    given = written(folder)
    main(["mitigate", *(f"--{k}={v}" for k, v in given.items()), "--fmr=.01", f"--out={folder}/c"])
    return folder / "c"


def test_the_correction_evens_out_other_people_with_no_labels(fitted):
    correction, (table, values) = hairjax.load_correction(fitted), population(1, 4.0)
    before, after = (brute_force(table, each, 0.01) for each in (values, correction(values)))
    assert spread(before) > 10
    assert spread(after) < 1.5
    assert after.loc["CS-FH", "fnmr"] < 0.5 * before.loc["CS-FH", "fnmr"]
    np.testing.assert_allclose(
        correction(1e-25 * np.float32(values)), correction(values), atol=1e-5
    )
    assert correction.recommended
    page = (fitted / "report.html").read_text()
    assert "Use this correction" in page
    assert "&lt;b&gt;" in page
    spreads = json.loads((fitted / "mitigation.json").read_text())["spread"]
    assert spreads["before"] > 10 > 2 > spreads["threshold per pair type"]
    overall = pd.read_csv(fitted / "correction.csv").query("group == 'everyone' and pair == 'all'")
    np.testing.assert_allclose(overall["fmr"], [0.01] * 3, rtol=0.1)


def test_the_trial_matches_brute_force():
    table, before = population(0, 3.0)
    after, half = before * np.linspace(0, 1, WIDTH), np.arange(len(table)) // 64 % 2
    found = try_correction("m", people_of(table), before, after, 0.01, half)
    found = found[found["group"] == "everyone"].set_index(["scheme", "pair"])
    for scheme, values in {"before": before, "after": after}.items():
        expected = brute_force(table, values, 0.01, half)
        np.testing.assert_allclose(found.loc[scheme].loc[expected.index, ["fmr", "fnmr"]], expected)


def test_nobody_is_tried_with_a_correction_that_saw_them(tmp_path, monkeypatch):
    uses = []

    def spy(examples, from_labels):
        class Spy(Correction):
            def __call__(self, values):
                uses.append(({*map(bytes, examples.values)}, {*map(bytes, values)}))
                return super().__call__(values)

        return Spy(np.eye(WIDTH, WIDTH + 1), np.zeros(WIDTH + 1)), (0, 0)

    monkeypatch.setattr(learning, "fit_correction", spy)
    result = hairjax.mitigate(**written(tmp_path), fmr=0.01)
    (fit, tried), (other_fit, other_tried) = uses
    assert (fit, other_fit) == (other_tried, tried)
    assert not fit & tried
    assert set(result.lesson.people.groupby("subject")["half"].nunique()) == {1}


def test_with_no_bias_it_is_not_recommended(tmp_path):
    result = hairjax.mitigate(**written(tmp_path, bias=0.0), fmr=0.01)
    assert not result.correction.recommended
    assert "Do not use this correction" in result.summary()


@pytest.mark.parametrize(
    ("column", "value", "named"), [("sex", "F", "women"), ("group", "A", "in group A")]
)
def test_harm_to_some_outweighs_help_to_others(column, value, named):
    table, before = population(0, 4.0)
    after = before * (np.arange(WIDTH) > 1)
    assert judge(try_correction("m", people_of(table), before, after, 0.01)).recommended
    noise = np.random.default_rng(0).normal(0, 0.8, after.shape)
    after = after + noise * (table[[column]] == value).to_numpy()
    verdict = judge(try_correction("m", people_of(table), before, after, 0.01))
    assert not verdict.recommended
    assert f"{named} from" in " ".join([verdict.lead, *verdict.reasons])


def test_evaluate_tries_it_on_other_people_only(fitted, tmp_path):
    result = hairjax.evaluate(
        **written(tmp_path, seed=1), out=tmp_path / "a", correction=fitted, fmr=0.01
    )
    assert set(result.dprime["model"]) == {"1", "1, corrected"}
    assert "Use this correction" in result.summary()
    assert (tmp_path / "a/correction.csv").exists()

    more = hairjax.evaluate(**written(tmp_path, people=560), correction=fitted, dprime_only=True)
    assert more.left_out["subject"].nunique() == 480
    same = hairjax.evaluate(**written(tmp_path), correction=fitted, fmr=0.01)
    assert "fitted_on" in {note.kind for note in same.warnings}
    assert "Use this correction" not in same.summary()


@pytest.mark.parametrize("learn_from", ["pasted", "auto"])
def test_it_learns_from_pasted_beards(cartoons, looking_at, learn_from):
    result = hairjax.mitigate(cartoons, models=looking_at(112), learn_from=learn_from, fmr=0.02)
    mixed = result.table.query("group == 'everyone' and pair == 'CS-FH'").set_index("scheme")
    assert mixed.loc["after", "fnmr_ratio_high"] < 1
    assert mixed.loc["after", "dprime_change_low"] > 0
    assert "pasted beards" in result.summary()
    assert result.lesson.from_labels == (learn_from == "auto")
    _, wearers, donors, which = result.lesson.pastes
    half = result.lesson.people.groupby("subject")["half"].first()
    assert list(half[donors.people[which]]) == list(result.lesson.people["half"][wearers])


def test_a_set_with_no_beards_is_tried_on_pasted_ones_and_says_so(cartoons, looking_at):
    shaven = cartoons.select((cartoons.manifest["hair"] != "FH").to_numpy())
    with pytest.raises(hairjax.HairjaxError, match=r"20 FH men.*--donors"):
        hairjax.mitigate(shaven, models=looking_at(112))
    result = hairjax.mitigate(shaven, models=looking_at(112), donors=cartoons, fmr=0.02)
    assert "FH stands for pasted beards" in result.summary()
    assert "FH-FH" in set(result.table["pair"])


def test_bad_input_is_refused_and_nothing_is_lost(fitted, tmp_path):
    given = written(tmp_path)
    (tmp_path / "report.html").write_text("mine")
    for flags, said in [
        ({"learn_from": "pasted"}, "need --model"),
        ({"embeddings": [given["embeddings"]] * 2}, "one matcher"),
        ({"where": "sex=F"}, "20 CS men"),
        ({"out": tmp_path}, "report.html is not from this command"),
    ]:
        with pytest.raises(hairjax.HairjaxError, match=said):
            hairjax.mitigate(**given | flags)
    assert (tmp_path / "report.html").read_text() == "mine"
    with pytest.raises(hairjax.HairjaxError, match="not from this command"):
        hairjax.evaluate(**given, out=fitted)
    with pytest.raises(hairjax.HairjaxError, match="width 24, and those of embeddings have 5"):
        hairjax.evaluate(given["data"], embeddings=population(0, 1)[1][:, :5], correction=fitted)


def test_the_first_format_opens_and_others_are_refused(tmp_path):
    correction = hairjax.load_correction(SAMPLE)
    np.testing.assert_allclose(correction([[3, 4]]), [[1.1, 1.6, 2.4]], 1e-6)
    assert (correction.matcher, correction.flip, correction.recommended) == ("sample", True, False)
    file = correction.save(tmp_path)
    for content, said in [
        (file.read_bytes()[:-3], "damaged"),
        (safetensors.numpy.save({}, {"hairjax_correction_format": "2"}), "upgrade hairjax"),
    ]:
        file.write_bytes(content)
        with pytest.raises(hairjax.HairjaxError, match=said):
            hairjax.load_correction(tmp_path)


def test_uncentred_embeddings_come_to_no_harm(shared):
    lfw = shared / "data/lfw"
    result = hairjax.mitigate(lfw, embeddings=lfw / "dlib_embeddings.npy", where="split=test")
    after = result.table.query("scheme == 'after' and pair in ('all', 'women')")
    assert (after["fnmr_ratio"] < 1.1).all()
    assert (after["dprime_change"] > -0.01 * after["dprime"]).all()
