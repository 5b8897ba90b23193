"""`evaluate --scores` and `--search`, through the command and the function."""

import numpy as np
import pandas as pd
import pytest

import hairjax
from hairjax.cli import main
from hairjax.errors import HairjaxError
from tests.scoring.brute_force import sample

pytestmark = pytest.mark.usefixtures("no_figures")

FACES = sample(0, subjects=40)
IMAGES = pd.DataFrame(
    {
        "path": [f"{who}/{who}_{image:04d}.jpg" for image, who in enumerate(FACES.subject)],
        "subject": FACES.subject,
        "hair": FACES.hair,
        "group": FACES.group,
        "sex": "M",
    }
)
FIRST, SECOND = np.triu_indices(len(IMAGES), 1)
PAIRS = pd.concat(
    [
        IMAGES.take(at).add_suffix(n).reset_index(drop=True)
        for at, n in ((FIRST, "1"), (SECOND, "2"))
    ],
    axis=1,
).assign(
    label=(FACES.subject[FIRST] == FACES.subject[SECOND]).astype(int),
    score=FACES.scores[FIRST, SECOND],
)
LABELS = ["hair1", "hair2", "group1", "group2", "sex1", "sex2"]
NAMED = PAIRS[["path1", "path2", "score"]]


def audit(table, data=None, **flags):
    return hairjax.evaluate(data, scores=table, **{"fmr": 0.01, **flags})


def kinds(result):
    return {note.kind: note.fields for note in result.notes}


def assert_same(result, expected, tables=("dprime", "rates")):
    for name in tables:
        ours, theirs = (
            getattr(each, name).drop(columns=["model", "other_model", "eer"], errors="ignore")
            for each in (result, expected)
        )
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-4, atol=1e-5, obj=name)


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    path = tmp_path_factory.mktemp("faces") / "faces.csv"
    IMAGES.to_csv(path, index=False)
    np.save(path.with_name("E.npy"), FACES.embeddings)
    return path


@pytest.fixture(scope="module")
def embedded(manifest):
    return hairjax.evaluate(manifest, embeddings=FACES.embeddings, fmr=0.01)


def test_all_pairs_as_a_table_give_the_files_of_the_embeddings(manifest, tmp_path):
    NAMED.to_csv(tmp_path / "pairs.csv", index=False)
    given = {"embeddings": manifest.with_name("E.npy"), "scores": tmp_path / "pairs.csv"}
    for flag, path in given.items():
        common = f"--data {manifest} --name m --fmr 0.01 --per-subject 4 --out {tmp_path / flag}"
        main(["evaluate", f"--{flag}", str(path), *common.split()])
    written = {path.name for path in (tmp_path / "embeddings").glob("*.csv")}
    assert written == {path.name for path in (tmp_path / "scores").glob("*.csv")}
    assert {"dprime.csv", "ratios.csv", "within.csv", "between_groups.csv"} <= written
    for name in written:
        theirs, ours = (pd.read_csv(tmp_path / flag / name) for flag in given)
        if "eer" in ours:  # Float32 can put a pair into the histogram's next bin.
            np.testing.assert_allclose(ours.pop("eer"), theirs.pop("eer"), atol=1e-3)
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-4, atol=1e-5, obj=name)


def opaque(paths):
    return paths.str[-8:]


LAYOUTS = {
    "everything": lambda: PAIRS,
    "subjects only": lambda: PAIRS.drop(columns=["path1", "path2", "label"]),
    "folders": lambda: PAIRS[["path1", "path2", *LABELS, "score"]],
    "prefixes": lambda: PAIRS[[*LABELS, "score"]].assign(
        img_a=PAIRS["path1"].str.replace(".*/", "", regex=True),
        img_b=PAIRS["path2"].str.replace(".*/", "", regex=True),
    ),
    "chains": lambda: PAIRS[[*LABELS, "score"]].assign(
        Probe=opaque(PAIRS["path1"]), Reference=opaque(PAIRS["path2"]), Mated=PAIRS["label"] == 1
    ),
    "ids of people": lambda: PAIRS.drop(columns=["path1", "path2"]).rename(
        columns={"subject1": "id1", "subject2": "id2"}
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_subjects_come_from_the_table(layout, embedded):
    result = audit(LAYOUTS[layout]())
    assert_same(result, embedded, ("dprime", "rates", "ratios", "within"))
    assert ("linked_subjects" in kinds(result)) == (layout == "chains")


def test_names_are_found_by_their_ends(manifest, embedded):
    table = NAMED.assign(
        **{side: "C:\\x\\" + NAMED[side].str.replace("/", "\\") for side in ("path1", "path2")}
    )
    assert_same(audit(table, manifest), embedded)


def test_a_long_table_in_both_orders_counts_each_pair_once(
    manifest, embedded, tmp_path, monkeypatch
):
    monkeypatch.setattr("hairjax.data.scores.rows._CHUNK_ROWS", 5000)
    monkeypatch.setattr("hairjax.data.tables._PARQUET_ROWS", 3000)
    for module in ("data.scores.spool", "audit.score_tables"):
        monkeypatch.setattr(f"hairjax.{module}.CHUNK_ROWS", 7000)
    again = NAMED.rename(columns={"path1": "path2", "path2": "path1"}).assign(score=0.5)
    itself = pd.DataFrame({"path1": IMAGES["path"], "path2": IMAGES["path"], "score": 1.0})
    pd.concat([itself, NAMED, again]).to_parquet(tmp_path / "pairs.parquet", index=False)
    result = audit(tmp_path / "pairs.parquet", manifest)
    assert_same(result, embedded)
    assert kinds(result)["repeated_pairs"] == {"rows": len(NAMED)}
    assert kinds(result)["self_pairs"] == {"rows": len(IMAGES)}


def test_without_subjects_pairs_are_independent(embedded):
    table = PAIRS[["label", "group1", "group2", "score"]]
    typed = table.assign(pair_type=PAIRS["hair1"] + "-" + PAIRS["hair2"])
    result = audit(typed, all_men=True)
    assert "independent_pairs" in kinds(result) and "treat pairs as independent" in result.summary()
    for name in ("n_genuine", "n_impostor", "false_matches", "false_non_matches"):
        assert result.rates[name].equals(embedded.rates[name])
    np.testing.assert_allclose(result.dprime["dprime"], embedded.dprime["dprime"], rtol=1e-5)
    assert result.dprime["n_subjects"].isna().all() and result.suspects.empty


def test_a_group_for_the_whole_row_may_share_people_with_another(embedded):
    rows = NAMED[(PAIRS["group1"] == "A") & (PAIRS["group2"] == "A")]
    result = audit(pd.concat([rows.assign(group="X"), rows.assign(group="Y")]))
    columns = ["n_genuine", "n_impostor", "n_subjects", "dprime", "dprime_low"]
    for row in result.dprime.query("pair == 'all'")[columns].to_numpy():
        np.testing.assert_allclose(row, embedded.dprime[columns].to_numpy()[3], rtol=1e-5)


def test_bfw_layout(embedded, tmp_path):
    sides = {
        f"{name}{side}": values
        for side in "12"
        for name, values in {
            "p": PAIRS[f"group{side}"]
            + "/"
            + PAIRS[f"path{side}"].str.replace(r"/.*_", "/0010_", regex=True),
            "id": PAIRS[f"subject{side}"].str[7:],
            "att": PAIRS[f"group{side}"],
            "a": "AM",
            "g": "M",
            "e": PAIRS[f"group{side}"],
        }.items()
    }
    score = PAIRS["score"]
    table = PAIRS[["label"]].assign(
        **sides, fold=FIRST % 5 + 1, vgg16=score, resnet50=score**3, senet50=score
    )
    header = "fold,p1,p2,label,id1,id2,att1,att2,vgg16,resnet50,senet50,a1,a2,g1,g2,e1,e2"
    table[header.split(",")].to_csv(tmp_path / "bfw.csv", index=False)
    rates = audit(tmp_path / "bfw.csv").rates.query("pair == 'all'")
    assert list(rates["model"].unique()) == ["vgg16", "resnet50", "senet50"]
    assert list(rates["fmr_low"][:2]) == pytest.approx(list(embedded.rates["fmr_low"][3::4]))

    some = audit(
        tmp_path / "bfw.csv", where=["fold=1", "fold=2"], attribute="e", score_columns="VGG16"
    )
    chosen = table[table["fold"] <= 2]
    across = some.dprime.set_index("pair").loc["A-B", "n_impostor"].sum()
    assert across == 0  # They join two groups.
    assert some.between_groups["n_impostor"][1] == (chosen["e1"] != chosen["e2"]).sum()


def test_distances_and_thresholds_are_on_the_tables_scale(manifest):
    table = NAMED.assign(score=np.round(100 - 60 * NAMED["score"]))
    row = audit(table, manifest, distance=True, fmr=None, threshold=80).rates.iloc[3]
    cell = table["score"][(PAIRS["group1"] == "A") & (PAIRS["group2"] == "A")]
    is_genuine = PAIRS["label"] == 1
    assert (cell == 80).any() and row["threshold"] == 80
    assert row["false_matches"] == (cell[~is_genuine] <= 80).sum()
    assert row["false_non_matches"] == (cell[is_genuine] > 80).sum()


@pytest.mark.parametrize("mark", ["", "no face", "-inf", "-1", "0"])
def test_failed_comparisons_are_non_matches(mark, manifest):
    has_failed = FIRST % 9 == 0
    table = NAMED.assign(score=(50 + 50 * NAMED["score"]).astype(str).mask(has_failed, mark))
    codes = [int(mark)] if mark in ("-1", "0") else []
    if codes:
        with pytest.raises(HairjaxError, match=f"--failed-score={mark}"):
            audit(table, manifest)
    row = audit(table, manifest, failed_scores=codes, fmr=None, threshold=70).rates.iloc[3]
    in_cell = (PAIRS["group1"] == "A") & (PAIRS["group2"] == "A")
    genuine, impostor = (in_cell & (PAIRS["label"] == label) for label in (1, 0))
    is_match = (PAIRS["score"] >= 0.4) & ~has_failed
    assert row["failed_genuine"] == (genuine & has_failed).sum() > 0
    assert row["failed_impostor"] == (impostor & has_failed).sum()
    assert row["fnmr"] == pytest.approx(1 - is_match[genuine].mean())
    assert row["fmr"] == pytest.approx(is_match[impostor].mean())


def test_two_lists_are_told_apart_by_their_names(tmp_path):
    scores = {label: PAIRS["score"][PAIRS["label"] == label] for label in (0, 1)}
    scores[0].to_csv(tmp_path / "exp_false.txt", index=False)
    scores[1].to_csv(tmp_path / "exp_true.txt", sep=" ", header=False, encoding="utf-16")
    row = audit([tmp_path / "exp_false.txt", tmp_path / "exp_true.txt"]).dprime.iloc[-1]
    assert (row["n_impostor"], row["n_genuine"]) == (len(scores[0]), len(scores[1]))
    assert row["genuine_mean"] == pytest.approx(scores[1].mean())


@pytest.mark.parametrize(("mark", "point"), [(",", "."), (";", ","), ("\t", ".")])
def test_a_list_may_have_columns_before_its_scores(mark, point, tmp_path):
    table = PAIRS.assign(n=FIRST, score=PAIRS["score"].mask(FIRST % 9 == 0))
    paths = [tmp_path / "a.txt", tmp_path / "b.txt"]
    for path, label in zip(paths, (1, 0), strict=True):
        rows = table.loc[table["label"] == label, ["path1", "n", "score"]]
        rows.to_csv(path, sep=mark, decimal=point, index=False)
    row, genuine = audit(paths).dprime.iloc[-1], table["score"][table["label"] == 1]
    assert (row["n_genuine"], row["genuine_mean"]) == pytest.approx(
        (genuine.count(), genuine.mean())
    )

    table.to_csv(paths[0], sep=mark, index=False)
    with pytest.raises(HairjaxError, match="give --scores one table"):
        audit(paths)


def changed(column, value):
    table = PAIRS.astype({column: str})
    table.loc[7, column] = value
    return table


REFUSED = {
    "add --distance": lambda: PAIRS.assign(score=1 - PAIRS["score"]),
    "but the subjects are": lambda: changed("label", str(1 - PAIRS["label"][7])),
    "holds 'maybe'": lambda: changed("label", "maybe"),
    "holds '0.5.1'": lambda: changed("score", "0.5.1"),
    "give each image one": lambda: changed("subject2", "someone else"),
    "lacks a path": lambda: changed("path2", ""),
    "does not say which pairs are genuine": lambda: PAIRS[["score"]],
    "no column that looks like scores": lambda: PAIRS.drop(columns="score"),
    "none of its 0 genuine pairs": lambda: PAIRS[PAIRS["label"] == 0],
    "thousands separator": lambda: PAIRS.assign(
        score=(900 + 900 * PAIRS["score"]).map("{:,.0f}".format)
    ),
    "lists no pairs": lambda: PAIRS[:0],
    "is unknown": lambda: NAMED.assign(path1=opaque(NAMED["path1"]), path2=opaque(NAMED["path2"])),
    "could be the folder or the name": lambda: NAMED.assign(
        **{
            f"path{n}": PAIRS[f"path{n}"]
            .str.replace(".*/", "", regex=True)
            .radd(PAIRS[f"group{n}"] + "/")
            for n in "12"
        }
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_table_that_would_mislead_is_refused(cause):
    with pytest.raises(HairjaxError, match=cause):
        audit(REFUSED[cause]())


def test_an_image_that_the_dataset_lacks_is_refused(manifest):
    with pytest.raises(HairjaxError, match=r"1 image.* lacks, such as 'x\.jpg'"):
        audit(changed("path1", "x.jpg"), manifest)


def test_real_tables(shared):
    folder = shared / "data/scores"
    result = audit(folder / "rfw_distances.csv", distance=True)
    row = result.dprime.iloc[-1]
    assert (row["n_genuine"], row["n_impostor"], row["n_subjects"]) == (11_995, 12_000, 11_416)
    assert kinds(result)["repeated_pairs"] == {"rows": 5}

    table = pd.read_csv(folder / "rfw_four_models.csv").groupby(["group", "label"])["Global50"]
    mean, variance = table.mean().unstack(), table.var(ddof=0).unstack()
    found = audit(folder / "rfw_four_models.csv").dprime.query(
        "model == 'Global50' and pair == 'all'"
    )
    np.testing.assert_allclose(found["dprime"], (mean[1] - mean[0]) / variance.mean(axis=1) ** 0.5)

    lists = [folder / "pyeer/exp1_true.txt", folder / "pyeer/exp1_false.txt"]
    genuine, impostor = (np.sort(np.loadtxt(path)) for path in lists)
    cuts = np.union1d(genuine, impostor)
    fnmr, tnmr = (np.searchsorted(scores, cuts) / len(scores) for scores in (genuine, impostor))
    eer = np.interp(1, fnmr + tnmr, fnmr)
    assert audit(lists).rates["eer"].iloc[-1] == pytest.approx(eer, abs=1e-4)


def test_search_obeys_roles_and_is_reported(tmp_path, capsys):
    role = np.where(IMAGES["subject"].duplicated(), "Probe", "gallery")
    IMAGES.assign(role=role).to_csv(tmp_path / "faces.csv", index=False)
    np.save(tmp_path / "E.npy", FACES.embeddings)
    words = f"--data {tmp_path}/faces.csv --embeddings {tmp_path}/E.npy --out {tmp_path}/audit"
    main(["evaluate", *words.split(), "--search", "--fpir", "0.1", "--dprime-only"])
    row = pd.read_csv(tmp_path / "audit/search.csv").query("pair == 'all' and group == 'A'").iloc[0]
    gallery, probes = role == "gallery", (role == "Probe") & (FACES.group == "A")
    found = FACES.subject[gallery][FACES.scores[probes][:, gallery].argmax(1)]
    assert row["rank1"] == pytest.approx((found == FACES.subject[probes]).mean())
    assert "the right person is missed" in capsys.readouterr().out
    assert "Searching a gallery" in (tmp_path / "audit/report.html").read_text()

    IMAGES.assign(role="enrolee").to_csv(tmp_path / "faces.csv", index=False)
    with pytest.raises(HairjaxError, match="unknown role 'enrolee'"):
        hairjax.evaluate(tmp_path / "faces.csv", embeddings=FACES.embeddings, search=True)


def test_search_without_roles_ignores_the_order_of_rows(manifest, tmp_path):
    IMAGES[::-1].to_csv(tmp_path / "faces.csv", index=False)
    flags = {"search": True, "dprime_only": True}
    forwards = hairjax.evaluate(manifest, embeddings=FACES.embeddings, **flags)
    backwards = hairjax.evaluate(tmp_path / "faces.csv", embeddings=FACES.embeddings[::-1], **flags)
    assert len(forwards.search) == 14
    pd.testing.assert_frame_equal(forwards.search, backwards.search)


@pytest.mark.parametrize("distance", [False, True])
def test_a_diagonal_that_no_names_give_away_is_refused(distance):
    table = PAIRS[["subject1", "subject2", "score"]]
    noise = np.random.default_rng(0).normal(0, 1e-7, len(IMAGES))
    diagonal = pd.DataFrame(
        {"subject1": FACES.subject, "subject2": FACES.subject, "score": 1 + noise}
    )
    whole = pd.concat([table, diagonal])
    if distance:
        whole["score"] = np.sqrt(np.abs(2 - 2 * whole["score"]))
    with pytest.raises(HairjaxError, match=f"{len(IMAGES)} genuine pairs.*itself.*--insist copies"):
        audit(whole, distance=distance)
    kept = audit(whole, distance=distance, insist="copies", dprime_only=True, fmr=None)
    assert kept.dprime["n_genuine"].max() == PAIRS["label"].sum() + len(IMAGES)


def test_scores_that_are_clipped_are_no_diagonal():
    table, genuine = PAIRS[["label", "score"]], PAIRS["score"][PAIRS["label"] == 1]
    for top in genuine.quantile([0.2, 0.5, 0.9]):
        clipped = table.assign(score=table["score"].clip(upper=top))
        result = audit(clipped, dprime_only=True, fmr=None)
        assert result.dprime["n_genuine"].max() == len(genuine)


def test_subjects_that_r_lost_are_not_one_person():
    lost = dict.fromkeys(FACES.subject[:30], "NA")
    with pytest.raises(HairjaxError, match="'NA', which names no one"):
        audit(PAIRS[["subject1", "subject2", "score"]].replace(lost))
