import base64
import re
from xml.etree import ElementTree

import cv2
import numpy as np
import pandas as pd
from matplotlib.text import Text

from hairjax import cli
from hairjax.data import open_dataset, write_synthetic
from hairjax.report import figures, text
from hairjax.workflows.evaluate import evaluate


def figures_in(out):
    return {path.stem for path in (out / "figures").glob("*.pdf")}


def test_two_models_side_by_side(pixels, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    drawn = write_synthetic(tmp_path / "toons", 64, 7)
    good = pixels().model.embed(open_dataset(drawn).images(range(64 * 7)))
    np.save(drawn / "E.npy", good)
    np.save("poor.npy", good + np.random.default_rng(0).normal(0, 3 * good.std(), good.shape))
    cli.main(f"evaluate --data {drawn} --embeddings {drawn}/E.npy poor.npy --examples".split())
    (out,) = tmp_path.glob("runs/audits/E-poor-on-toons-*")
    page, terminal = (out / "report.html").read_text(), capsys.readouterr().out

    scores = {"models", "distributions", "det", "gaps", "ratios", "thresholds"}
    assert figures_in(out) == scores | {"mean_faces", "hair_area", "examples"}
    assert page.count("<img ") == 9
    assert not re.search(r"""(src|href)=["'](?!data:)""", page)
    assert str(drawn.parent) not in page
    tests = pd.concat(pd.read_csv(out / f"{name}.csv") for name in ("gaps", "ratios", "within"))
    for said in (page, terminal):
        assert f"{tests['distinguishable'].sum()} of {tests['p_value'].count()} comparisons" in said
        assert "The data is synthetic" in said
        assert "lower for E than for poor" not in said


def test_labels_stay_text_and_photos_stay_out(editable, tmp_path):
    group, kind = "=1+1 <script>&_%", r"$\x{$ </svg>"
    table = pd.read_csv(editable / "manifest.csv")
    table = table.assign(group=group, worn=np.resize([kind, "_無"], len(table)))
    table.to_csv(editable / "manifest.csv", index=False)
    evaluate(editable, embeddings=[editable / "E.npy"], attribute="Worn", out=tmp_path / "out")

    page = (tmp_path / "out/report.html").read_text()
    assert "<script" not in page
    assert "=1+1 &lt;script&gt;&amp;_%" in page
    drawings = (
        ElementTree.fromstring(base64.b64decode(x)) for x in re.findall(r'base64,([^"]+)', page)
    )
    labels = {part.split(":")[0] for drawing in drawings for part in drawing.itertext()}
    assert {group, f"{kind}-_無"} <= labels
    assert f",'{group}," in (tmp_path / "out/dprime.csv").read_text()
    latex = (tmp_path / "out/tables/dprime.tex").read_text()
    assert r"=1+1 \textless{}script\textgreater{}\&\_\%" in latex
    assert r"\$\textbackslash{}x\{\$" in latex
    assert "examples" not in figures_in(tmp_path / "out")


def test_a_tiny_unlabelled_set_still_gets_a_report(editable, tmp_path):
    pd.read_csv(editable / "manifest.csv")[["path", "subject"]][:42].to_csv(editable / "few.csv")
    embeddings = {"E": np.load(editable / "E.npy")[:42]}
    evaluate(editable / "few.csv", embeddings=embeddings, out=tmp_path / "out")
    assert figures_in(tmp_path / "out") == {"distributions", "det"}
    assert "no image is labelled CS" in (tmp_path / "out/report.html").read_text()


def test_embeddings_of_unaligned_photos_get_no_mean_faces(editable, tmp_path):
    first = editable / pd.read_csv(editable / "manifest.csv")["path"][0]
    cv2.imwrite(str(first), np.zeros((250, 250, 3), np.uint8))
    evaluate(editable, embeddings=[editable / "E.npy"], out=tmp_path / "out", dprime_only=True)
    assert figures_in(tmp_path / "out") == {"gaps", "hair_area"}


def test_formats():
    table = text.TextTable(["Pair", "d′"], [["[a|b]\x1b", text.scientific(3.66e-4)]])
    assert table.plain().splitlines()[1] == "[a|b]   3.7×10⁻⁴"
    assert r"{[}a\textbar{}b{]}  & 3.7$\times$10$^{-4}$ \\" in table.latex()
    assert r"| \[a\|b\]  |" in table.markdown()
    assert [text.percent(x) for x in (0, 0.5, 2.4e-6)] == ["0.00%", "50.00%", "0.00024%"]


def test_a_label_in_another_script_gets_a_font_that_has_it(tmp_path):
    with figures.style():
        figure, (panel,) = figures.panels(1)
        panel.set_title("ℊ 無")  # Matplotlib itself brings a font for the first, if not the second.
        figures.publish(figure, tmp_path / "figure.pdf")
    (title,) = (label for label in figure.findobj(Text) if "ℊ" in label.get_text())
    assert title.get_fontfamily()[0] == "DejaVu Sans"
    assert (
        len(
            set(
                re.findall(
                    rb"/BaseFont /\w+\+(?!Last)(\w+)", (tmp_path / "figure.pdf").read_bytes()
                )
            )
        )
        > 1
    )


def test_photos_that_failed_to_enrol_are_counted_by_group(editable, no_figures):
    failed = pd.DataFrame({"path": "x.jpg", "subject": ["p", "p", "q"], "reason": "no face"})
    failed.assign(group="B").to_csv(editable / "skipped.csv", index=False)
    result = evaluate(editable, embeddings=[editable / "E.npy"], dprime_only=True)
    photos = pd.read_csv(editable / "manifest.csv")["group"].value_counts()
    assert list(result.enrolment["fte"]) == [0, 3 / (photos["B"] + 3)]
    assert f"2.29% of all, and {3 / (photos['B'] + 3):.2%} in group B" in result.summary()
    assert "Failure to enrol" in result._repr_html_()


def test_long_names_leave_a_wide_table_its_width(editable, no_figures):
    values = np.load(editable / "E.npy")
    names = {"a matcher with a very long name " * 2: values, "another": values[:, :12]}
    page = evaluate(editable, embeddings=names, dprime_only=True).save(editable / "out").read_text()
    (table,) = (t for t in re.findall(r"<table>.*?</table>", page, re.S) if "Genuine score" in t)
    # The page has room for about 100 characters in a row, and a heading can wrap.
    rows = [re.findall(r"<td.*?>(.*?)</td>", row) for row in table.split("<tr")]
    assert max(len("".join(row)) for row in rows) < 85
    assert table.count('class="heading"') == 4
