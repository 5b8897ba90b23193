import gzip

import numpy as np
import pandas as pd
import pytest

from hairjax.data import open_dataset
from hairjax.data.hair_rule import hair_labels
from hairjax.data.tables import numbers, read_chunks, read_header, read_table, write_table
from tests.data.helpers import put, refused

CLEAN = """path,subject,sex,group,hair,split,row
a/é.jpg,José Núñez,M,AAM,CS,train,0
a/2.jpg,José Núñez,M,AAM,FH,train,1
b/1.jpg,007,F,CF,,test,2
c/1.jpg,7,M,CM,,test,3
d/1.jpg,NA,,,FH,test,4
"""
EXPECTED = {
    "path": ["a/é.jpg", "a/2.jpg", "b/1.jpg", "c/1.jpg", "d/1.jpg"],
    "subject": ["José Núñez", "José Núñez", "007", "7", "NA"],
    "sex": ["M", "M", "F", "M", ""],
    "group": ["AAM", "AAM", "CF", "CM", ""],
    "hair": ["CS", "FH", "", "", "FH"],
    "split": ["train", "train", "test", "test", "test"],
    "row": [0, 1, 2, 3, 4],
}
HEADER, BODY = CLEAN.split("\n", 1)
AS_SAVED = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows code page": CLEAN.encode("cp1252"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "header case and spaces": " Path , SUBJECT,Gender,Group,Hair ,Split,Row\n" + BODY,
    "padded cells": CLEAN.replace(",", " , "),
    "title": "Faces, second batch\n\n,,,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\nb/", "\n\n,,,,,,\n  \nb/") + ",,\n\n",
    "unnamed columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "words": CLEAN.replace(",M,", ",Male,").replace(",F,", ",f,").replace(",train,", ",Train,"),
    "hair words": CLEAN.replace(",CS,", ",Clean-shaven,").replace(",FH,", ",facial hair,"),
    "R's missing values": CLEAN.replace(",,test", ",NA,test"),
    "Windows paths": CLEAN.replace("/", "\\").replace("\nb", "\n.\\b"),
    "pasted name": CLEAN.replace("José Núñez", "Jose\u0301\xa0Núñez\u200b", 1),
    "rows as floats": HEADER + "\n" + BODY.replace("\n", ".0\n"),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_a_manifest_as_people_save_it_reads_as_the_clean_one(tmp_path, name):
    manifest = open_dataset(put(tmp_path / "faces.csv", AS_SAVED[name])).manifest
    assert manifest.to_dict("list") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("CS", "goatee"), "unknown hair label 'goatee'"),
        (CLEAN.replace(",F,", ",1,"), "unknown sex label '1'"),
        (CLEAN + ".\\b//1.jpg,007,F,CF,,test,5\n", "'b/1.jpg' more than once"),
        (CLEAN.replace("AAM,FH", "CM,FH"), "'José Núñez' is in the groups 'AAM' and 'CM'"),
        (CLEAN.replace("CF", "aam"), "groups 'AAM' and 'aam'"),
        (CLEAN.replace("007", "1.23457E+11"), "spreadsheet rounded"),
        (CLEAN.replace("007", ""), "'b/1.jpg' has no subject"),
        (CLEAN.replace("test,2", "test,1.203"), "'row' holds '1.203'"),
        (CLEAN.replace("subject", "person"), "no column 'subject'"),
        (CLEAN.replace("split", "Sex"), "two columns named 'sex'"),
        (CLEAN[:-12], "'d/1.jpg,NA,' has 3 cells"),
        ('path,subject\na,"ann\nb,bob\nc,cy\n', "quotation mark"),
        (HEADER, "lists no images"),
        ("", "is empty"),
        (b"\x81\x8d\x00" * 9, "not a text file"),
        ("path,subject" + ",x" * 5000, "over 4096 columns"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_faulty_manifest_is_refused_by_name(tmp_path, content, message):
    with refused(f"faces.csv.*{message}"):
        open_dataset(put(tmp_path / "faces.csv", content))


@pytest.mark.parametrize(
    ("name", "message"), [("a.xlsx", "not a readable workbook"), ("a.parquet", "readable")]
)
def test_other_files_are_refused(tmp_path, name, message):
    with refused(message):
        open_dataset(put(tmp_path / name, b"PK\x03\x04"))


def test_a_workbook_reads_as_the_clean_table(tmp_path):
    table = pd.DataFrame(EXPECTED)
    with pd.ExcelWriter(tmp_path / "manifest.xlsx") as book:
        pd.DataFrame({"About": ["the second batch"]}).to_excel(book, sheet_name="Notes")
        table.replace({"subject": {"7": 7}}).to_excel(book, sheet_name="Faces", startrow=2)
        book.sheets["Faces"].merge_cells("C4:C5")
    assert open_dataset(tmp_path).manifest.to_dict("list") == EXPECTED
    with pd.ExcelWriter(tmp_path / "manifest.xlsx") as book:
        table[:2].to_excel(book, sheet_name="Men")
        table[2:].to_excel(book, sheet_name="Others")
    with refused("sheets 'Men' and 'Others'"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("张伟", "gbk"), ("甲", "gbk"), ("陳大文", "big5"), ("김민수", "cp949"), ("Иванов", "cp1251")],
)
def test_a_regional_encoding_is_refused_and_not_garbled(tmp_path, name, encoding):
    with refused("a.csv.*save it as UTF-8"):
        open_dataset(put(tmp_path / "a.csv", f"path,subject\n1.jpg,{name}\n".encode(encoding)))


def test_a_gzipped_table_in_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr("hairjax.data.spreadsheets._HEAD_BYTES", 256)
    rows = "".join(f"a{number};{number},5\n" for number in range(200))
    path = put(tmp_path / "a.csv.gz", gzip.compress(f"Scores\nName;My Net\n{rows}b;NA\n".encode()))
    assert read_header(path, ["name"]) == ["Name", "My Net"]
    chunks = [numbers(chunk["my_net"], path) for chunk in read_chunks(path, likely=["name"])]
    assert len(chunks) > 3
    np.testing.assert_array_equal(np.concatenate(chunks), [*np.arange(200) + 0.5, np.nan])


def test_a_subject_of_both_sexes_is_pointed_out(tmp_path, caplog):
    open_dataset(put(tmp_path / "a.csv", "path,subject,sex\na,Al,M\nc,Al,F\n"))
    assert "M in some rows and F in others" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_table_longer_than_the_sample_that_finds_its_header(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr("hairjax.data.spreadsheets._HEAD_BYTES", 256)
    names = [f"剁簿{number}ñ" for number in range(300)]
    path = put(tmp_path / "a.csv", "\n".join(["name,", *(f"{n}," for n in names)]).encode(encoding))
    assert read_table(path, ["name"])["name"].tolist() == names


def test_a_short_utf8_table_is_not_taken_for_a_code_page(tmp_path):
    path = put(tmp_path / "a.csv", "path,subject\n0.jpg,cXñ\n")
    assert read_table(path)["subject"].tolist() == ["cXñ"]


def test_parquet_types_become_the_manifests(tmp_path):
    columns = {"Path": ["a", "b"], "subject": [7, 8], "row": [1.0, None], "age": [20, 31]}
    frame = pd.DataFrame({**columns, "hair": pd.Categorical(["cs", None])})
    frame.to_parquet(tmp_path / "manifest.parquet")
    dataset = open_dataset(tmp_path)
    expected = {"subject": ["7", "8"], "row": [1, -1], "age": [20, 31], "hair": ["CS", ""]}
    assert dataset.manifest.to_dict("list") == {"path": ["a", "b"], **expected}
    assert dataset.where("age=31").positions.tolist() == [1]


def test_written_text_is_no_formula_and_reads_back_unchanged(tmp_path):
    texts = ["=1+1", "@sum", "+a", "-x", "'=quoted", "'tis", "-1.5", 'a,"b"', "two\nlines", "007"]
    write_table(pd.DataFrame({"name": texts, "score": -1.5}), tmp_path / "a.csv")
    raw = pd.read_csv(tmp_path / "a.csv")
    assert raw["name"].tolist() == ["'" + text for text in texts[:5]] + texts[5:]
    assert (raw["score"] == -1.5).all()
    assert read_table(tmp_path / "a.csv", ["name"])["name"].tolist() == texts


def test_the_hair_rule():
    cases = [
        (0.7, 0.7, 0.9, "CS"),
        (0.69, 0.69, 0.69, "FH"),
        (0.9, 0.1, 0.0, ""),  # a mustache alone
        (0.1, 0.9, 0.0, ""),  # a beard alone
        (0.1, 0.1, 0.7, ""),  # stubble
        (np.nan, 0.1, 0.1, ""),
    ]
    *scores, expected = zip(*cases, strict=True)
    assert tuple(hair_labels(*scores)) == expected
    assert tuple(hair_labels(*np.float32(scores))) == expected
    with refused("not logits"):
        hair_labels([3.0], [0.5], [0.5])


def test_a_group_or_sex_stated_once_holds_for_the_subject(tmp_path):
    rows = "a,al,,\nb,al,F,X\nc,bo,,\nd,cy,M,Y\ne,cy,F,\nf,cy,,\n"
    manifest = open_dataset(put(tmp_path / "a.csv", f"path,subject,sex,group\n{rows}")).manifest
    assert manifest["group"].tolist() == ["X", "X", "", "Y", "Y", "Y"]
    assert manifest["sex"].tolist() == ["F", "F", "", "M", "F", ""]


def test_parquet_columns_of_lists_are_left_out(tmp_path, caplog):
    columns = {"path": ["a", "b"], "subject": ["al", "bo"], "box": [[1, 2], [3, 4]]}
    pd.DataFrame(columns).to_parquet(tmp_path / "a.parquet")
    assert list(open_dataset(tmp_path / "a.parquet").manifest) == ["path", "subject"]
    assert "'box'" in caplog.text
