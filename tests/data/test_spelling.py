"""Labels as people write them, in a manifest and in a program's own columns."""

import numpy as np
import pandas as pd
import pytest

from hairjax.data import open_dataset
from hairjax.scoring import dprime
from hairjax.spelling import tidy_labels
from tests.data.helpers import put, refused


def manifest_of(tmp_path, **columns):
    rows = len(next(iter(columns.values())))
    table = pd.DataFrame({"path": [f"{row}.jpg" for row in range(rows)], **columns})
    return open_dataset(put(tmp_path / "a.csv", table.to_csv(index=False)))


@pytest.mark.parametrize(
    "word",
    [
        *(
            "#N/A",
            "#REF!",
            "#NV",
            "#¡VALOR!",
            "#DIV/0!",
            "N/A",
            "nan",
            "NULL",
            "Unknown",
            "?",
            "-1",
        ),
        *("none", "undefined", "Unlabeled", "unknown_person"),
    ],
)
def test_a_word_for_no_value_is_no_subject(tmp_path, word):
    subjects = ["al", word, "bo", word]
    with refused("data rows 2, 4"):
        manifest_of(tmp_path, subject=subjects)
    with refused("data rows 2, 4"):
        tidy_labels(subjects, None)


def test_na_is_a_name_only_where_its_images_are_filed_as_one_persons(tmp_path):
    subjects = ["NA", "NA", "Nan", "Null", "#12"]
    with refused("'NA' in data rows 1, 2"):
        manifest_of(tmp_path, subject=subjects)
    for paths in (["x/1", "x/2", "y/1", "z/1", "w/1"], ["NA_1", "NA_2", "a", "b", "c"]):
        assert (
            list(manifest_of(tmp_path, subject=subjects, path=paths).manifest["subject"])
            == subjects
        )


def test_words_for_no_value_are_no_group_and_no_category(tmp_path):
    words = ["NA", "unknown", "#N/A", "Unknown", "n/a", "none", "other"]
    expected = [""] * 5 + ["none", "other"]
    dataset = manifest_of(tmp_path, subject=[*"abcdefg"], group=words, glasses=words)
    assert list(dataset.manifest["group"]) == expected
    assert len(dataset.where("glasses=")) == 5
    table = tidy_labels([*"abcdefg"], dataset.manifest["glasses"], words, attribute="glasses")
    assert list(table["category"].text()) == list(table["group"].text()) == expected


def test_a_whole_number_is_one_label_however_it_is_written(tmp_path):
    written = ["1", "1.0", "2,0", "2", "007", "7", "1.1", "1.10"]
    expected = ["1", "1", "2", "2", "007", "7", "1.1", "1.10"]
    dataset = manifest_of(tmp_path, subject=written, band=written)
    assert list(dataset.manifest["subject"]) == expected
    assert dataset.where("band=1").positions.tolist() == [0, 1]
    assert list(tidy_labels(expected, written, attribute="band")["category"].text()) == expected
    mixed = tidy_labels([1, 1.0, "1", "1.0"], np.array([3.0, np.nan, 3, 4]), attribute="band")
    assert list(mixed["subject"].text()) == ["1"] * 4
    assert list(mixed["category"].text()) == ["3", "", "3", "4"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"subject": ["Al", "al"]}, "'Al' and 'al' differ only in case"),
        ({"subject": ["Al Bo", "Al_Bo"]}, "'Al Bo' and 'Al_Bo' differ only in case or spacing"),
        ({"subject": np.float32([2**24, 2**24 + 1])}, "16777216 is stored as float32"),
        ({"subject": np.eye(2)}, r"the shape \(2, 2\)"),
        ({"category": ["Yes", "yes"], "attribute": "glasses"}, "'Yes' and 'yes'"),
        ({"subject": ["al", "al"], "group": ["A", "B"]}, "in the groups 'A' and 'B'"),
        ({"subject": ["al", None]}, "row 1 has no subject"),
        ({"sex": [0, 1]}, "unknown sex label '0'"),
        ({"sex": ["M"]}, "1 values for 2 images"),
    ],
)
def test_labels_that_would_split_or_merge_people_are_refused(columns, message):
    with refused(message):
        tidy_labels(**{"subject": ["al", "bo"], "category": None, **columns})


def test_python_reads_a_raw_table_as_the_command_does(tmp_path):
    person = np.repeat(np.arange(40), 4)
    embeddings = np.random.default_rng(0).normal(size=(200, 8))
    embeddings = embeddings[:160] + 2 * embeddings[160:][person]
    is_woman, is_first = person % 4 == 0, np.arange(160) % 4 == 0
    raw = {
        "subject": np.where(is_first, person.astype(str), person.astype(float).astype(str)),
        "hair": np.tile(["clean-shaven", "CS", "Facial hair", "fh"], 40),
        "sex": np.where(is_first, np.where(is_woman, "Female", "male"), None),
    }
    clean = {
        "subject": person,
        "hair": np.tile(["CS", "CS", "FH", "FH"], 40),
        "sex": np.where(is_woman, "F", "M"),
    }
    results = [
        dprime(embeddings, table["subject"], table["hair"], sex=table["sex"])
        for table in (clean, raw, manifest_of(tmp_path, **raw).manifest)
    ]
    assert results[0].set_index("pair").loc["CS-CS", "n_genuine"] == 30
    for result in results[1:]:
        pd.testing.assert_frame_equal(result, results[0])


def test_a_subject_of_both_sexes_has_an_unknown_one(tmp_path):
    subject, sex = [*"aaabbcc"], ["M", "F", "", "M", "", "F", "F"]
    table = tidy_labels(subject, sex, sex=sex, attribute="sex")
    for name in ("sex", "category"):
        assert list(table[name].text()) == ["", "", "", "M", "M", "F", "F"]
    dataset = manifest_of(tmp_path, subject=subject, sex=sex)
    assert dataset.where("sex=M").unsure_sex == ("a",)
    assert dataset.with_columns(sex=[*"FFFMMMF"]).unsure_sex == ("c",)


def test_a_table_of_one_column_is_a_column():
    table = tidy_labels(pd.DataFrame({"who": ["al", "bo"]}), np.array([["FH"], ["CS"]]))
    assert [*table["subject"].text(), *table["category"].text()] == ["al", "bo", "FH", "CS"]


def test_a_table_in_memory_is_told_how_to_become_a_dataset():
    with refused("a DataFrame is no dataset.*to_csv"):
        open_dataset(pd.DataFrame({"path": ["a.jpg"] * 99, "subject": "al"}))


def test_na_is_no_name_in_a_programs_columns_either():
    embeddings = np.random.default_rng(0).normal(size=(160, 8))
    person = np.repeat(np.arange(40), 4)
    with refused("a subject is 'NA'"):
        dprime(embeddings, np.where(person < 3, "NA", person.astype(str)), None)
    initials = np.array([a + b for a in "KLMNO" for b in "ABCDEFGH"])[person]
    for subject in (
        np.where(person == 0, "NA", person.astype(str)),
        np.where(person < 3, "NA", initials),
    ):
        assert dprime(embeddings, subject, None)["n_subjects"].max() == len(set(subject))
