"""Reports from stored results, with nothing trained."""

import base64
import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from hairjax.errors import HairjaxError
from hairjax.scoring import Estimate
from hairjax.studies import Figure, Row, Study, Table, paper
from hairjax.studies.report.writing import text_summary
from hairjax.studies.store import TEST_SET, Outcome, Slot
from hairjax.workflows.study import plan_study, report_study

PAIRS = "CS-CS", "CS-FH", "FH-FH"
SAMPLE = Path(__file__).parent / "samples" / "result_v1"


def store(workdir, name, values, groups=("AAM", "CM"), images=490_623, is_synthetic=False):
    cells = [
        {"group": group, "pair": pair, "dprime": value}
        for group in groups
        for pair, value in zip(PAIRS, values, strict=True)
    ]
    shifts = pd.Series([0.001, -0.001, 0.0], ["a", "b", "c"])
    outcome = Outcome({TEST_SET: "x"}, "IR-50", images, is_synthetic, "faces", [], [], cells)
    Slot(workdir, name).finish(outcome, [Estimate(0, shifts)] * len(cells))


@pytest.fixture(scope="module")
def table2():
    return plan_study(Study([paper.table2()]))


def test_a_half_finished_table_has_seeds_spread_marks_and_the_papers_values(tmp_path, table2):
    baseline, first, second = (table2.names[row] for row in table2.study.rows[:3])
    for name, shift in zip(baseline, (-0.01, 0, 0.01, 0), strict=False):
        store(tmp_path, name, [6.2 + shift, 6.3 - shift, 7.1])
    store(tmp_path, first[0], [6.21, 5.3, 7.1])
    Slot(tmp_path, second[0]).fail("out of\nmemory")

    summary = text_summary(report_study(table2, tmp_path))
    assert f"Failed: {second[0]}: out of memory" in summary
    assert "5 of 30 runs finished, 1 failed." in summary
    assert "1 with a lower d′; 1 with a wider gap" in summary
    lines = (tmp_path / "tables" / "table2.md").read_text().splitlines()
    assert lines[2].startswith(
        "| No augmentation (baseline) | 4 of 5 | 6.20 ± 0.01 | 6.30 ± 0.01 |"
    )
    assert lines[3].startswith("|  |  | (6.20 ± 0.05) | (6.29 ± 0.02) | (7.10 ± 0.02) | (0.90) |")
    assert lines[5].startswith("| p = 0.2 | 1† | 6.21 | 5.30 ↓ | 7.10 | 1.80 ↑ |")
    assert lines[7].startswith("| p = 0.4 | 0 of 1 | – |")
    assert any(line.startswith("† One seed") for line in lines)
    latex = (tmp_path / "tables" / "table2.tex").read_text()
    assert r"& \multicolumn{4}{c}{AAM} & \multicolumn{4}{c}{CM} \\" in latex
    assert latex.isascii()


@pytest.mark.parametrize("other", [{"groups": ["A"]}, {"images": 9525}, {"is_synthetic": True}])
def test_the_papers_values_stay_away_from_other_data(tmp_path, table2, other):
    store(tmp_path, next(iter(table2.runs)), [1, 2, 3], **other)
    assert report_study(table2, tmp_path).tables["table2"]["paper_mean"].isna().all()


def test_a_study_in_which_nothing_finished_still_has_a_report(tmp_path, table2):
    with pytest.raises(HairjaxError, match="holds no run of this study"):
        report_study(table2, tmp_path)
    Slot(tmp_path, next(iter(table2.runs))).fail("the disk is full")
    report_study(table2, tmp_path)
    assert "the disk is full" in (tmp_path / "report.html").read_text()


def test_a_users_text_stays_text(tmp_path):
    odd = r"=<b>a|b</b> $\x{ & 5%"
    rows = [Row(odd, section=odd, x=1), Row("b", checkpoint="<i>.pt", x=2)]
    plan = plan_study(Study([Figure("f", rows, odd, odd, x_label=odd)], odd))
    for name in plan.runs:
        store(tmp_path, name, [1, 2, None], groups=[odd, "B", "C"])
    report_study(plan, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "<b>a|b" not in page and "&lt;b&gt;a|b" in page
    drawing = base64.b64decode(re.search(r"svg\+xml;base64,([^\"]+)", page)[1]).decode()
    assert r"=&lt;b&gt;a|b&lt;/b&gt; $\x{ &amp; 5%" in drawing
    assert r"\<b\>a\|b" in (tmp_path / "tables" / "f.md").read_text()
    assert r"\$\textbackslash{}x\{ \& 5\%" in (tmp_path / "tables" / "f.tex").read_text()
    assert "\n'=<b>" in (tmp_path / "tables" / "f.csv").read_text()


def test_a_stored_result_of_version_1_opens_and_a_newer_one_is_refused(tmp_path):
    plan = plan_study(Study([Table("t", [Row("a")])]))
    results = Slot(tmp_path, next(iter(plan.runs))).results
    shutil.copytree(SAMPLE, results)
    numbers = report_study(plan, tmp_path).tables["t"]
    assert numbers["mean"].tolist() == [2.0, 1.5, 2.25, 0.75]

    (results / "jackknife.parquet").write_bytes(b"PAR1")
    with pytest.raises(HairjaxError, match="is damaged: delete it"):
        report_study(plan, tmp_path)
    (results / "result.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(HairjaxError, match="upgrade hairjax"):
        report_study(plan, tmp_path)


def test_a_stored_estimate_keeps_its_interval(tmp_path):
    estimate = Estimate(5.0, pd.Series([0.01, -0.01] * 20, map(str, range(40))), 3)
    cell = {"group": "all", "pair": "FH-FH", "dprime": 5.0, "n_genuine_subjects": 3}
    slot = Slot(tmp_path, "run")
    slot.finish(Outcome({TEST_SET: "x"}, "IR-50", 1, False, "faces", [], [], [cell]), [estimate])
    stored = slot.estimates(slot.outcome())["all", "FH-FH"]
    assert stored.interval() == pytest.approx(estimate.interval())
