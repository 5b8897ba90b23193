"""Which faces the review page shows, and the page itself in a browser."""

import os
import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest

from hairjax import cli
from hairjax.annotate import review
from hairjax.data import open_dataset
from hairjax.workflows.prepare import prepare
from tests.prepare.fakes import CS_MAN, FH_MAN, WOMAN, write_faces

HOSTILE = "=al \"</script><img src=x onerror=alert(1)>', é"


@pytest.fixture
def out(tmp_path, model):
    people = {
        "al": [CS_MAN, FH_MAN],
        "bo": [CS_MAN, (190, 250, 250), FH_MAN],
        "cy": [CS_MAN, (180, 250, 250), (255, 0, 250)],
        "di": [CS_MAN, FH_MAN],
        "eve": [WOMAN],
    }
    source = write_faces(tmp_path / "faces", people)
    table = open_dataset(source).manifest
    table["group"] = np.where(table["subject"] == "di", "<b>B", "A")
    table.replace({"subject": {"al": HOSTILE}}).to_csv(source / "manifest.csv", index=False)
    prepare(source, tmp_path / "it's out", aligned=True)
    return tmp_path / "it's out"


@pytest.fixture
def browser(tmp_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync window-size=1300,900"
    for flag in flags.split() + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.add_argument(f"--user-data-dir={tmp_path / 'profile'}")
    options.add_experimental_option("prefs", {"download.default_directory": str(tmp_path)})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def shown(out):
    return re.findall(r'data-path="[^"]*/(\w+/\d)\.png"', (out / "review.html").read_text())


def test_the_faces_that_matter_most_come_first_in_each_group(out):
    paired = ["di/0", "di/1", "bo/2", "bo/1", "bo/0", "al/0", "al/1"]
    assert shown(out) == [*paired, "cy/1", "cy/0", "cy/2"]
    (out / "done.csv").write_text("path,hair\nbo/2.png,FH\ncy/1.png,CS\n")
    prepare(out, out, corrections=out / "done.csv")
    assert shown(out)[2:] == ["al/0", "al/1", "bo/2", "bo/1", "bo/0", "cy/0", "cy/2", "cy/1"]


def test_a_huge_dataset_fills_a_small_page_and_leaves_no_group_out():
    rng, person = np.random.default_rng(0), np.arange(100_000) // 40
    faces = pd.DataFrame(
        {
            "subject": person.astype(str),
            "group": np.where(person < 50, "rare", "common"),
            "hair": rng.choice(["CS", "FH", "neither"], len(person)),
            "certainty": rng.random(len(person)),
            "is_unclear": False,
            "is_reviewed": False,
        }
    )
    for chosen, limit in (
        (review.choose_paired(faces), review.MAX_PAIRED + 2 * review.MAX_SIDE),
        (review.choose_doubtful(faces), review.MAX_DOUBTFUL),
    ):
        assert 0.9 * limit < len(chosen) <= limit
        assert 0.45 < (chosen["group"] == "rare").mean() < 0.55


def test_labels_are_corrected_by_key_and_click_and_saved(out, browser, tmp_path, monkeypatch):
    from selenium.webdriver import ActionChains, Keys
    from selenium.webdriver.support.ui import Select, WebDriverWait

    def find(selector):
        return browser.find_element("css selector", selector)

    def press(*keys):
        ActionChains(browser).send_keys(*keys).perform()

    browser.get((out / "review.html").as_uri())
    assert HOSTILE in find("main").text
    Select(find("#group")).select_by_value("A")
    assert not find('[data-subject="di"]').is_displayed()
    press(Keys.ENTER, "f", "n", "u", Keys.RIGHT, "n")  # bo/2, bo/1, bo/0 undone, al/0
    find('[data-path$="cy/2.png"] [value="CS"]').click()
    browser.refresh()
    assert find("#tally").text == "3 corrected, 1 confirmed"
    press("s")
    WebDriverWait(browser, 30).until(lambda _: any(tmp_path.glob("corrections-*.csv")))
    assert not browser.get_log("browser")

    monkeypatch.chdir(tmp_path)
    cli.main(shlex.split(find("#next code").text)[1:])
    dataset = open_dataset(out)
    assert list(dataset.manifest["hair"][:8]) == ["", "FH", "CS", "FH", "FH", "CS", "CS", "CS"]
    assert dataset.notes[-1].startswith("3 hair labels were corrected")
    browser.refresh()
    assert find("#tally").text == "0 corrected, 0 confirmed"
