import dataclasses
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hairjax import HairjaxError, audit, cli, files, open_dataset
from hairjax.audit import folder
from hairjax.data.pairs import ListedPairs
from hairjax.workflows.evaluate import evaluate, run_audit
from tests.evaluate.helpers import assert_audits, manifest_of

pytestmark = pytest.mark.usefixtures("no_figures")
SAMPLE = Path(__file__).with_name("format-1")


def test_where_selects_from_embeddings_in_manifest_order(drawn, tmp_path):
    result = evaluate(drawn, embeddings=[drawn / "E.npy"], where=["split=train"], out=tmp_path)
    assert_audits(result, drawn, manifest_of(drawn)["split"] == "train")
    for name in ("dprime", "rates", "gaps"):
        written = pd.read_csv(tmp_path / f"{name}.csv")
        assert {"model", "attribute", "group", "pair", "a", "b"} <= set(written)
        numbers = getattr(result, name).select_dtypes("number")
        pd.testing.assert_frame_equal(written[numbers.columns], numbers)
    assert "synthetic" in result.summary()
    gaps = re.findall(r"gap +([\d.]+)", result.summary())
    typed = result.dprime.query("pair != 'all'").groupby("group")["dprime"]
    assert gaps == [f"{gap:.2f}" for gap in typed.max() - typed.min()]


def test_a_reordered_table_needs_the_order_stated(drawn, editable, tmp_path):
    shuffled = manifest_of(editable).sample(frac=1, random_state=0)
    shuffled.to_csv(editable / "manifest.csv", index=False)
    embeddings = np.load(editable / "E.npy")
    with pytest.raises(HairjaxError, match="--embeddings-order"):
        evaluate(editable, embeddings={"E": embeddings}, out=tmp_path / "out")
    for order, values in (("row", embeddings), ("manifest", embeddings[shuffled["row"]])):
        options = {"embeddings_order": order, "out": tmp_path / order, "dprime_only": True}
        assert_audits(evaluate(editable, embeddings={"E": values}, **options), drawn)


def test_saved_embeddings_serve_only_their_model_images_and_flip(editable, pixels, tmp_path):
    def work(matcher, **options):
        options |= {"out": tmp_path / "out", "dprime_only": True}
        result = evaluate(editable, models=[matcher.model], **options)
        return matcher.images, result

    assert work(pixels(), where=["group=A"])[0] == 2 * 64
    images, result = work(pixels())
    assert images == 2 * 64
    assert_audits(result, editable)
    assert work(pixels(), where=["group=B"])[0] == 0
    (saved,) = (tmp_path / "out/embeddings").iterdir()
    assert_audits(evaluate(editable, embeddings=[saved], out=tmp_path / "again"), editable)

    assert work(pixels(), flip=False)[0] == 128
    assert work(pixels(seed=1))[0] == 2 * 128
    with (editable / manifest_of(editable)["path"][5]).open("ab") as image:
        image.write(b"\0")
    with pytest.raises(HairjaxError, match="was not computed from 1 of these images"):
        evaluate(editable, embeddings=[saved], out=tmp_path / "again")
    assert work(pixels())[0] == 2
    saved.write_bytes(saved.read_bytes()[:500])
    assert work(pixels())[0] == 2 * 128


def test_saved_embeddings_go_by_contents_under_another_manifest(editable, pixels, tmp_path):
    evaluate(editable, models=[pixels().model], out=tmp_path / "out", dprime_only=True)
    (saved,) = (tmp_path / "out/embeddings").iterdir()
    table = manifest_of(editable).drop(columns="row")[::-1]
    for place, path in enumerate(table["path"]):
        shutil.copy(editable / path, tmp_path / f"{place}.jpg")
    table.assign(path=[f"{n}.jpg" for n in range(128)]).to_csv(tmp_path / "m.csv", index=False)
    assert_audits(evaluate(tmp_path / "m.csv", embeddings=saved, dprime_only=True), editable)


def test_out_loses_nothing_but_an_earlier_audit(drawn, tmp_path, monkeypatch):
    def run(**options):
        return evaluate(drawn, embeddings=[drawn / "E.npy"], out=tmp_path, **options)

    (tmp_path / "rates.csv").write_text("mine")
    with pytest.raises(HairjaxError, match=r"rates\.csv is not from this command"):
        run()
    (tmp_path / "rates.csv").rename(tmp_path / "notes.txt")
    run()
    with files.exclusive(tmp_path), pytest.raises(HairjaxError, match="in use"):
        run()

    def full_disk(*_, **__):
        raise OSError("No space left on device")

    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("hairjax.audit.page.fill_template", full_disk)
        run(threshold=0.5)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before

    run(dprime_only=True)
    assert not (tmp_path / "rates.csv").exists()
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_opens_format_1(tmp_path):
    sample = shutil.copytree(SAMPLE, tmp_path / "sample")
    stored = pd.read_csv(sample / "dprime.csv")
    (saved,) = (sample / "embeddings").iterdir()
    result = evaluate(sample / "faces.csv", embeddings=[saved], out=sample, dprime_only=True)
    columns = ["model", "group", "pair", "n_genuine", "n_impostor"]
    columns += [
        f"{kind}_{moment}" for kind in ("genuine", "impostor") for moment in ("mean", "std")
    ]
    pd.testing.assert_frame_equal(result.dprime[columns], stored[columns], atol=1e-5)

    (sample / "audit.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(HairjaxError, match="upgrade hairjax"):
        evaluate(sample / "faces.csv", embeddings=[saved], out=sample)


def test_lfw_verification_accuracy(shared, tmp_path):
    lfw = shared / "data/lfw"
    options = {"pairs": lfw / "pairs.txt", "out": tmp_path, "dprime_only": True}
    result = evaluate(lfw, embeddings=[lfw / "dlib_embeddings.npy"], **options)
    assert result.verification["accuracy"][0] == pytest.approx(0.987, abs=0.001)


def test_a_bin_file_brings_its_pairs(shared, pixels, tmp_path):
    result = evaluate(shared / "data/formats/small_lfw.bin", models=[pixels().model], out=tmp_path)
    assert result.verification["n_pairs"][0] == 10


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--data nowhere --embeddings E.npy", "'nowhere' does not exist"),
        ("--data .", "give --model or --embeddings"),
        ("--data . --embeddings absent.npy", "cannot read absent.npy"),
        ("--data . --embeddings manifest.csv", "manifest.csv is not a whole array"),
        ("--data . --embeddings cut.npy", "cut.npy is not a whole array"),
        ("--data . --embeddings objects.npy", "objects.npy is not a whole array"),
        ("--data . --embeddings short.npy", "short.npy has 127 rows"),
        ("--data . --embeddings nan.npy", "nan.npy holds NaN"),
        ("--data . --embeddings landmarks.npy", "landmarks.npy has shape"),
        ("--data . --embeddings E.npy --attribute glasses", "no column 'glasses'"),
        ("--data . --embeddings E.npy --attribute subject", "limit is 12"),
        ("--data . --embeddings E.npy --fmr 2", "--fmr"),
        ("--data . --embeddings E.npy --name a b", "--name"),
        ("--data . --embeddings E.npy --examples --dprime-only", "--examples"),
        ("--data . --embeddings E.npy --per-subject 0", "--per-subject"),
        ("--data . --embeddings E.npy --insist all", "choose from order"),
        ("--data . --embeddings E.npy --fpir 0.1", "--fpir goes with --search"),
        ("--data . --model m --scores s.csv", "--model does not go with --scores"),
        ("--embeddings E.npy", "give --data"),
        ("--data . --embeddings E.npy --out E.npy", "is a file"),
    ],
)
def test_bad_input_is_one_line(editable, monkeypatch, capsys, flags, words):
    monkeypatch.chdir(editable)
    embeddings = np.load("E.npy")
    np.save("short.npy", embeddings[1:])
    np.save("nan.npy", embeddings * np.nan)
    np.save("objects.npy", embeddings.astype(object))
    Path("cut.npy").write_bytes(Path("E.npy").read_bytes()[:-9])
    with pytest.raises(SystemExit) as stop:
        cli.main(["evaluate", *flags.split()])
    (line,) = capsys.readouterr().err.splitlines()
    assert (stop.value.code, words in line) == (2, True), line
    assert not Path("runs").exists()


def test_only_the_same_audit_replaces_a_default_folder(drawn, pixels, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, same, other, stricter = pixels(), pixels(), pixels(seed=1), pixels()

    def default_audit(matcher, **flags):
        inputs = audit.open_inputs(drawn, audit.AuditOptions(models=[matcher.model], **flags))
        return run_audit(inputs, *folder.default_folder(inputs)).out

    outs = [default_audit(matcher, dprime_only=True) for matcher in (first, same, other)]
    outs.append(default_audit(stricter, fmr=0.01))
    assert outs[0] == outs[1]
    assert len(set(outs)) == 3
    assert (same.images, other.images, stricter.images) == (0, 2 * 128, 0)


def test_labels_that_differ_only_in_case_are_refused(editable, tmp_path):
    table = manifest_of(editable).assign(glasses=np.resize(["Yes", "no", "yes"], 128))
    table.to_csv(editable / "manifest.csv", index=False)
    with pytest.raises(HairjaxError, match="glasses labels 'Yes' and 'yes'"):
        evaluate(editable, embeddings=[editable / "E.npy"], attribute="glasses", out=tmp_path / "o")


def test_a_list_of_only_genuine_pairs_gives_no_accuracy(drawn, tmp_path):
    first = np.arange(0, 128, 4)
    dataset = dataclasses.replace(
        open_dataset(drawn), pairs=ListedPairs(first, first + 1, first >= 0)
    )
    result = evaluate(dataset, embeddings=[drawn / "E.npy"], dprime_only=True, out=tmp_path)
    assert "The listed pairs are all genuine" in result.summary()
    assert result.verification["accuracy"].isna().all()
