"""The manual's snippets and commands, run on cartoon faces that stand in for the named data."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hairjax
from hairjax.cli import main
from hairjax.config import Config, check
from hairjax.data import write_synthetic
from hairjax.studies.plan import plan_study

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "BUILD_NOTES.md",
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("docs/*.md")),
]
SAMPLES = ROOT / "tests/published/samples"

TINY = "--model.depth 10 --model.widths 4 4 4 4 --model.embedding_size 8 --optim.batch_size 8"
SHRINKING_FLAGS = {
    "train": f"{TINY} --optim.steps 2 --design.men 8 --design.women 2 --design.images 1 "
    "--design.clean_shaven 1 --eval.path None",
    "study": "--dry-run",
}
# These need a network, a cluster or a second host. Their own tests stand in for those.
NOT_RUN = ("minchul/", "--run.hosts", "--slurm", "r50.onnx", "mobilefacenet.onnx", " a.onnx")


def blocks(language):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, code in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        )
    ]


def commands():
    lines = (
        line
        for page in PAGES
        for line in re.findall(r"(?m)(?:^|^\| `)hairjax (\w[^`\n]*)", fenced_or_tabled(page))
    )
    return [line for line in dict.fromkeys(lines) if not any(word in line for word in NOT_RUN)]


def fenced_or_tabled(page):
    text = page.read_text()
    return "\n".join(re.findall(r"```sh\n(.*?)```", text, re.S) + re.findall(r"(?m)^\|.*", text))


@pytest.fixture(scope="module")
def cartoons(tmp_path_factory):
    return write_synthetic(tmp_path_factory.mktemp("docs") / "faces", 32, images_per_subject=4)


@pytest.fixture
def desk(cartoons, tmp_path, monkeypatch):
    """A working folder that holds every file that the manual names."""
    monkeypatch.chdir(tmp_path)
    table = pd.read_csv(cartoons / "manifest.csv", dtype=str, keep_default_na=False)
    table["path"] = f"{cartoons}/" + table["path"]
    table["glasses"] = np.resize(["yes", "no", "no"], len(table))
    for name in ("manifest.csv", "faces.csv"):
        table.to_csv(name, index=False)
    pixels = hairjax.open_dataset(cartoons).images(range(len(table)))[:, ::28, 14::28]
    for name in ("embeddings.npy", "E.npy"):
        np.save(name, pixels.reshape(len(table), -1) - 127.5)
    unit = np.load("E.npy") / np.linalg.norm(np.load("E.npy"), axis=1, keepdims=True)
    first, second = (table.iloc[side] for side in np.triu_indices(len(table), 1))
    scores = np.vecdot(unit[first.index], unit[second.index])
    is_same = first["subject"].to_numpy() == second["subject"].to_numpy()
    paths = {"path1": first["path"].to_numpy(), "path2": second["path"].to_numpy()}
    pd.DataFrame({**paths, "label": is_same, "vendor_a": scores}).to_csv("pairs.csv", index=False)
    np.savetxt("genuine.txt", scores[is_same])
    np.savetxt("impostor.txt", scores[~is_same])
    for name in ("adaface.ckpt", "adaface_ir50_ms1mv2.ckpt"):
        shutil.copy(SAMPLES / "adaface.ckpt", name)
    for name in ("casia", "casia_aug"):
        shutil.copytree(ROOT / "tests/training/stored/format-1", f"runs/{name}")
    Path("data").mkdir()
    for name in ("data/mine", "data/casia", "data/morph", "data/webface42m", "photos"):
        Path(name).symlink_to(cartoons)
    return tmp_path


@pytest.fixture
def helper_models(request, monkeypatch):
    def use():
        monkeypatch.setenv("HAIRJAX_MODELS", str(request.getfixturevalue("shared") / "data/models"))

    return use


@pytest.mark.parametrize("code", blocks("python"))
def test_snippets_run(code, desk, cartoons, helper_models, capsys):
    if "prepare" in code:
        helper_models()
    names, before = {}, set(desk.iterdir())
    exec(code.replace('"synthetic"', repr(str(cartoons))), names)
    printed, config = capsys.readouterr().out, names.get("config")
    if isinstance(config, Config):
        check(config)
    elif config is not None:
        assert plan_study(config).runs
    assert config or printed.strip() or set(desk.iterdir()) - before, "it shows no result"
    assert "print(table" not in code or "CS-FH" in printed


def test_subpackages_need_no_import_of_their_own():
    script = "import hairjax; hairjax.inference.embed_dataset, hairjax.augment.paste_hair"
    assert subprocess.call([sys.executable, "-c", script], cwd=ROOT) == 0


def test_the_api_page_has_an_example_of_every_public_name():
    examples = "".join(
        re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    )
    for module in (hairjax, hairjax.audit):
        prefix = module.__name__.rpartition(".")[2]
        assert not [name for name in module.__all__ if f"{prefix}.{name}" not in examples]


@pytest.mark.parametrize("line", commands())
def test_commands_run(line, desk, helper_models):
    words = shlex.split(re.sub(r"/?downloads/\w+", "photos", line), comments=True)
    if words[0] == "prepare":
        helper_models()
        Path(words[words.index("--out") + 1]).unlink(missing_ok=True)
    if words[0] == "train":
        shutil.rmtree("runs")
    before = set(desk.rglob("*"))
    main([*words, *SHRINKING_FLAGS.get(words[0], "").split()])
    made = {path.name for path in set(desk.rglob("*")) - before}
    assert made & {"manifest.csv", "model.safetensors", "report.html", "plan.csv"} or (
        words[0] == "export" and made
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
            assert anchor in {re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings}, anchor
