import re

import numpy as np
import pandas as pd
import pytest

from benchmarks.coverage import simulate
from hairjax import scoring
from hairjax.audit import plots, tables
from hairjax.audit.headline import headline
from hairjax.report import figures


@pytest.fixture(scope="module")
def biased():
    return simulate(np.random.default_rng(0), 200, beard=0.6)


def said(result):
    lead, more, basis, thresholds = headline(result, limit=4)
    return [" ".join(finding) for finding in (lead, *more)] + basis + thresholds


def test_the_largest_ratio_leads_and_each_measure_follows(biased):
    models, subject, hair = biased
    result = scoring.audit(models["one"], subject, hair, fmr=0.01)
    fmr, (lead, *rest) = result.rates["fmr"], said(result)
    times = float(re.match(r"Two bearded men are confused ([\d.]+) times as often as", lead)[1])
    assert times == pytest.approx(fmr.max() / fmr.min(), rel=0.05)
    lower = f"A man scores {-result.within['difference'][0]:.3f} lower against himself"
    assert any(line.startswith(lower) for line in rest)
    assert any(line.startswith("A man goes unrecognised") for line in rest)
    assert f"200 ({result.dprime['n_genuine_subjects'][3]})" in tables.compact(result).plain()


def test_groups_are_compared_with_no_hair_labels(biased):
    models, subject, _ = biased
    is_alike = subject % 2 == 1
    embeddings = models["one"] + 0.7 * is_alike[:, None]
    result = scoring.audit(embeddings, subject, None, np.where(is_alike, "Y", "X"), fmr=0.01)
    assert re.match(r"Two people are confused .* in group Y as in group X\.", said(result)[0])
    assert "CS" not in tables.compact(result).plain()


def test_any_attribute_is_put_in_words(biased):
    models, subject, hair = biased
    worn = np.where(hair == "FH", "yes", "no")
    result = scoring.audit(models["one"], subject, worn, attribute="glasses", fmr=0.01)
    assert said(result)[0].startswith("Two people with glasses “yes” are confused")
    assert not re.search(r"\bm[ae]n\b", " ".join(said(result)))


def test_with_no_finding_it_says_what_was_missed_and_how_many_would_tell():
    lines = {}
    for subjects in (60, 240):
        models, subject, hair = simulate(np.random.default_rng(0), subjects, beard=0)
        result = scoring.audit(models["one"], subject, hair, fmr=0.01)
        lead, lines[subjects], *_ = said(result)
        assert lead.startswith("No bias is shown, but none is ruled out")
    form = r"A difference of up to ([\d.]+) times in false matches .* About ([\d,]+) subjects"
    (small, needed), (large, _) = (re.match(form, line).groups() for line in lines.values())
    ends = result.ratios.query("metric == 'fmr'")[["low", "high"]]
    assert float(large) == pytest.approx(np.maximum(ends, 1 / ends).max(axis=None), abs=0.05)
    assert float(small) > float(large)
    assert int(needed.replace(",", "")) > 60


def test_a_better_matcher_does_not_hide_that_bias_is_unsettled():
    models, subject, hair = simulate(np.random.default_rng(0), 60, beard=0)
    poor = models["one"] + np.random.default_rng(1).normal(size=models["one"].shape)
    result = scoring.audit({"one": models["one"], "other": poor}, subject, hair, fmr=0.01)
    lines = said(result)
    assert lines[0].startswith("No bias is shown")
    assert any("lower for other than for one" in line for line in lines)


def test_a_matcher_at_chance_leads_with_that(biased):
    _, subject, hair = biased
    noise = np.random.default_rng(0).normal(size=(len(subject), 32))
    assert "does not tell these people apart" in said(scoring.audit(noise, subject, hair))[0]


def test_tied_scores_state_the_rate_reached(biased):
    models, subject, hair = biased
    result = scoring.audit(np.sign(models["one"]), subject, hair, fmr=5e-3)
    reached = result.rates["fmr"].iloc[-1]
    assert reached < 4e-3
    assert f"(FMR {1000 * reached:.1f}×10⁻³ overall)" in said(result)[-1]


def test_det_curves_end_where_the_data_does(biased):
    models, subject, hair = biased
    result = scoring.audit(models["one"], subject, hair)
    with figures.style():
        (panel,) = plots.det_curves(result, plots.shown_cells(result)).axes
    curves = [line.get_xydata() for line in panel.lines if len(line.get_xdata()) > 1]
    lowest = pd.DataFrame([curve.min(0) for curve in curves])
    assert (lowest * result.rates[["n_impostor", "n_genuine"]].values > 0.999).all(axis=None)
