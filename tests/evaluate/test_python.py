"""The audit as a researcher calls it: with their own matcher, in memory, step by step."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import hairjax
from hairjax import audit


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("[!.]*")}


def test_a_function_is_a_matcher_and_nothing_is_written(drawn, pixels, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def careless(images):
        assert images.flags.c_contiguous and images.flags.writeable
        embeddings = pixels().forward(images)
        images[:] = 0
        return embeddings.tolist()

    class Vendor:
        def embed(self, images):
            return pixels().forward(images)

    result = hairjax.evaluate(
        drawn, models=[careless, Vendor()], embeddings=[np.load(drawn / "E.npy")]
    )
    by_model = result.dprime.pivot(index=["group", "pair"], columns="model", values="dprime")
    for name in ("careless", "Vendor"):
        np.testing.assert_allclose(by_model[name], by_model["embeddings"], atol=1e-5)
    assert not files_in(tmp_path)
    assert "Report:" not in repr(result)
    assert all(isinstance(result.figures[name], Figure) for name in ("det", "models", "gaps"))
    assert "<img" in result.figures["det"]._repr_html_()
    assert "careless, Vendor, embeddings on toons" in result._repr_html_()


def test_a_changed_function_is_not_served_from_the_cache(drawn, pixels, no_figures, tmp_path):
    results = [
        hairjax.evaluate(drawn, tmp_path, models={"f": pixels(seed).forward}, dprime_only=True)
        for seed in (0, 1)
    ]
    assert (results[0].dprime["dprime"] != results[1].dprime["dprime"]).all()


@pytest.mark.parametrize("matcher", [lambda x: x, lambda x: np.ones((3, 8)), 7])
def test_what_is_no_matcher_is_refused(drawn, matcher):
    with pytest.raises(hairjax.HairjaxError, match=r"a row of numbers|is no matcher"):
        hairjax.evaluate(drawn, models=[matcher])


def test_the_steps_and_save_give_what_evaluate_writes(drawn, pixels, no_figures, tmp_path):
    options = audit.AuditOptions(models=[pixels().model], fmr=0.01)
    inputs = audit.open_inputs(drawn, options)
    embedded = audit.embed(inputs)
    result = audit.find(inputs, embedded, audit.score(inputs, embedded))
    assert result.save(tmp_path / "steps").is_file()
    hairjax.evaluate(drawn, tmp_path / "whole", options)
    assert files_in(tmp_path / "steps") == files_in(tmp_path / "whole")
    pd.testing.assert_frame_equal(
        *(pd.read_csv(tmp_path / n / "rates.csv") for n in ("steps", "whole"))
    )


def test_notes_and_errors_are_data(drawn, tmp_path):
    result = hairjax.evaluate(drawn, embeddings=[drawn / "E.npy"], dprime_only=True)
    notes = {note.kind: note for note in result.notes}
    women = (hairjax.open_dataset(drawn).manifest["sex"] == "F").sum()
    assert notes["women_left_out"].fields["women"] == women > 0
    assert result.warnings == [notes["synthetic"]]
    (tmp_path / "report.html").touch()
    with pytest.raises(hairjax.HairjaxError) as refusal:
        result.save(tmp_path)
    assert refusal.value.kind == "foreign_file"
    assert refusal.value.fields == {"path": tmp_path / "report.html"}
