import re
from pathlib import Path

import pandas as pd
import pytest

from hairjax.cli import main
from hairjax.config import Config, Data
from hairjax.errors import HairjaxError
from hairjax.runs.identity import run_name
from hairjax.studies import Figure, Row, Study, Table, paper
from hairjax.studies.plan import plan_study
from hairjax.studies.published import published_values

CASIA = Config()


def dry_run(tmp_path, name, *flags):
    main(["study", "--config", name, "--workdir", str(tmp_path), "--dry-run", *flags])
    return pd.read_csv(tmp_path / "plan.csv")


@pytest.mark.parametrize(
    ("name", "runs"),
    [("fig6", 110), ("table1", 35), ("table2", 30), ("fig1", 4), ("lfw_study", 6)],
)
def test_shipped_studies_plan_without_data(tmp_path, name, runs):
    assert dry_run(tmp_path, name)["run"].nunique() == runs


def test_the_paper_is_the_union_of_its_parts(tmp_path, capsys):
    plan = dry_run(tmp_path, "paper")
    assert len(plan) == 160
    seen = 30 * 128 * (130 * (120_000 // 128) + 30 * (490_623 // 128))
    assert re.search(rf"160 runs.*{seen:,} images", capsys.readouterr().out, re.DOTALL)
    parts = [set(dry_run(tmp_path, name)["run"]) for name in ("fig6", "table1", "table2")]
    assert set(plan["run"]) == set.union(*parts)


def test_missing_data_is_named_with_the_flag_that_finds_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        main(["study", "--config", "paper"])
    assert re.search("data/webface42m.* does not exist.*--path", capsys.readouterr().err)


def test_someone_elses_files_are_not_replaced(tmp_path, capsys):
    (tmp_path / "plan.csv").write_text("mine")
    with pytest.raises(SystemExit):
        dry_run(tmp_path, "table2")
    assert "plan.csv is not from this command" in capsys.readouterr().err
    assert (tmp_path / "plan.csv").read_text() == "mine"


def test_moving_the_data_keeps_the_runs_and_a_new_recipe_does_not(tmp_path):
    plain = dry_run(tmp_path, "table1")
    moved = dry_run(tmp_path, "table1", "--casia", "/c", "--webface42m=/w", "--morph", "/m")
    assert moved["run"].equals(plain["run"])
    assert set(moved["data.path"]) == {"/w"}
    assert set(moved["augment.donor_path"].dropna()) == {"/c"}
    assert dry_run(tmp_path, "table1", "--data.path", "/w")["run"].equals(plain["run"])
    assert not dry_run(tmp_path, "table1", "--optim.epochs", "5")["run"].isin(plain["run"]).any()


def test_a_dataset_that_the_study_does_not_read_is_pointed_out(tmp_path, capsys):
    dry_run(tmp_path, "table2", "--casia", "/c", "--webface42m", "/w")
    assert (
        capsys.readouterr().err == "This study does not read data/webface42m, so /w is not used.\n"
    )


@pytest.mark.parametrize(
    ("changes", "is_same"),
    [
        ({"augment.region": "own", "augment.donor_count": 3}, True),
        ({"design.men": 10}, True),
        ({"run.workers": 4, "eval.path": "other"}, True),
        ({"head.scale": 64}, True),
        ({"seed": 1}, False),
        ({"augment.flip": 0.0}, False),
        ({"data.path": "other/casia"}, False),
        ({"data.where": ("sex=M",)}, False),
        ({"model.init": "runs/casia"}, False),
    ],
)
def test_a_name_depends_on_what_decides_the_weights(changes, is_same):
    assert (run_name(CASIA.override(changes)) == run_name(CASIA)) == is_same


def test_donors_count_only_where_they_are_used():
    noise = CASIA.override({"augment.probability": 0.2})
    pasted = noise.override({"augment.region": "donor"})
    other = {"augment.donor_path": "other"}
    assert run_name(noise.override(other)) == run_name(noise)
    assert run_name(pasted.override(other)) != run_name(pasted)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--augment.probability", "0.5"], "depend on augment.probability"),
        (["--design.images", "20"], "depend on design.images"),
        (["--data.path", "x"], "--path OLD=NEW"),
        (["--path", "data/lfw=x"], "has no data/lfw"),
        (["--path", "x"], "equals sign"),
        (["--optim.epoch", "3"], "did you mean --optim.epochs"),
        (["--optim.epochs", "0"], "at least 1"),
        (["--run.hosts", "2"], "one host"),
        (["--config", "casia"], "to a Study"),
    ],
)
def test_bad_flags_are_refused_in_one_line(tmp_path, capsys, flags, message):
    with pytest.raises(SystemExit) as stop:
        dry_run(tmp_path, "paper", *flags)
    error = capsys.readouterr().err
    assert (stop.value.code, error.count("\n")) == (2, 1)
    assert message in error
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Row("a", seeds=0), "0 seeds"),
        (lambda: Row("a", seeds=[0, 1]), "seeds of the row 'a'.*int"),
        (lambda: Row("a", checkpoint="m.pt", seeds=2), "2 seeds"),
        (lambda: Table("../t", [Row("a")]), "names files"),
        (lambda: Table("t", [Row("a"), Row("a")]), "two rows"),
        (lambda: Table("t", [Row("a")], baseline="b"), "0 rows labelled"),
        (lambda: Figure("f", [Row("a")]), "needs an x"),
        (lambda: Study([Table("t", [Row("a")]), Table("T", [Row("a")])]), "two tables"),
        (
            lambda: plan_study(
                Study([Table("t", [Row("a"), Row("b", CASIA.override({"eval.flip": False}))])])
            ),
            "differ in eval.flip",
        ),
    ],
)
def test_a_faulty_study_is_refused(make, message):
    with pytest.raises(HairjaxError, match=message):
        make()


def test_published_values_go_with_the_papers_recipe_only():
    study = Study([paper.figure6(), paper.table2()])

    def values(label, section, images=None, **changes):
        plan = plan_study(study, changes)
        row = next(row for row in study.rows if row.label == label and section in row.section)
        return published_values(plan.runs[plan.names[row][-1]], images)

    assert values("6-CS 6-FH", "")["CM", "CS-FH"] == (5.00, 0.04)
    assert values("0 CS men, 5,000 FH men", "")["AAM", "FH-FH"] == (5.91, 0.04)
    assert values("p = 0.2", "beard area (male and female)", 494_414)["AAM", "CS-FH"][0] == 6.45
    assert values("5-CS 7-FH", "") == {}
    assert values("No augmentation", "", images=9_525) == {}
    assert values("No augmentation", "", **{"optim.epochs": 5}) == {}


def test_lists_and_paths_in_a_config_are_its_tuples_and_strings():
    def planned(path, where, widths):
        config = Config(data=Data(path, where=where)).override({"model.widths": widths})
        return plan_study(Study([Table("t", [Row("row", config)])])).runs

    expected = planned("faces", ("sex=M",), (4, 4, 4, 4))
    assert (
        planned(Path("faces"), ["sex=M"], [4] * 4) == planned("faces", "sex=M", [4] * 4) == expected
    )
