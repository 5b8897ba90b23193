"""A small study from the command line to its report."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import submitit  # Imported within a test, its logging set-up would close pytest's captured stderr.

import hairjax
from hairjax.cli import main
from hairjax.config_files import read_config
from hairjax.data import write_synthetic
from hairjax.studies import Study, slurm
from hairjax.studies.inputs import prepare_tasks
from hairjax.studies.store import Slot
from hairjax.workflows.study import perform, plan_study

CONFIG = """
from hairjax.config import Augment, Config, Data, Design, Eval, Model, Optim
from hairjax.studies import Figure, Row, Study, Table

base = Config(
    data=Data(path="faces"),
    design=Design("within", clean_shaven=2, men=8, women=2, images=2),
    model=Model(depth=10, widths=(4, 4, 4, 4), embedding_size=8),
    optim=Optim(batch_size=8, steps=2),
    augment=Augment(donor_min_area=0.05),
    eval=Eval(path="test-faces", dprime_only=True),
)
half = base.override({"design.kind": "across", "design.clean_shaven": 4})
pasted = base.override({"augment.probability": 1, "augment.region": "donor"})
levels = [Row("shaven", base, seeds=2, x=0), Row("half", half, x=50)]
rows = [Row("plain", base, seeds=2), Row("pasted", pasted)]
"""
BROKEN = 'rows.insert(1, Row("diverges", base.override({"optim.learning_rate": 1e38})))\n'
STUDY = 'config = Study([Figure("levels", levels), Table("hair", rows)])\n'


class Launcher:
    def __init__(self, folder):
        self.folder, self.workdir = folder, folder / "study"
        self.paths = {name: str(folder / "faces") for name in ("faces", "test-faces")}
        self.config = folder / "config.py"

    def arguments(self, source):
        self.config.write_text(source)
        paths = [f"--path={old}={new}" for old, new in self.paths.items()]
        return ["study", f"--config={self.config}", f"--workdir={self.workdir}", *paths]

    def __call__(self, *flags, source=CONFIG + STUDY):
        """The exit status."""
        try:
            main([*self.arguments(source), *flags])
        except SystemExit as stop:
            return stop.code
        return 0

    def kill_in_second_run(self, source):
        command = [sys.executable, "-m", "hairjax", *self.arguments(source)]
        process = subprocess.Popen(command, cwd=Path(__file__).parents[2], start_new_session=True)
        while process.poll() is None and len(list(self.workdir.glob("runs/*/checkpoints"))) < 2:
            time.sleep(0.005)
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def run_of(self, use):
        plan = pd.read_csv(self.workdir / "plan.csv")
        return [
            self.workdir / "runs" / run for run in plan["run"][plan["used_by"].str.contains(use)]
        ]

    def written(self, pattern):
        return {path: path.stat().st_mtime_ns for path in self.workdir.glob(pattern)}


@pytest.fixture(scope="module")
def first_launch(tmp_path_factory):
    launch = Launcher(tmp_path_factory.mktemp("study"))
    write_synthetic(launch.folder / "faces", subjects=48, images_per_subject=4)
    launch.kill_in_second_run(CONFIG + BROKEN + STUDY)
    launch.before_the_kill = launch.written("results/*/result.json")
    return launch, launch(source=CONFIG + BROKEN + STUDY)


@pytest.fixture
def launch(first_launch, tmp_path):
    """The finished study and its data, moved to another folder."""
    shutil.copytree(first_launch[0].folder, tmp_path, dirs_exist_ok=True)
    return Launcher(tmp_path)


def test_a_kill_loses_no_finished_run(first_launch):
    launch, _ = first_launch
    assert len(launch.before_the_kill) == 1
    assert launch.before_the_kill.items() < launch.written("results/*/result.json").items()


def test_a_failed_run_is_listed_and_the_others_finish(first_launch):
    launch, status = first_launch
    assert status == 1
    assert len(launch.written("runs/*/model.safetensors")) == 4
    page = (launch.workdir / "report.html").read_text()
    assert "4 of 5 runs finished, 1 failed" in page
    assert "NaN or infinite" in page
    assert (launch.workdir / "figures" / "levels.pdf").read_bytes().startswith(b"%PDF")


def test_the_table_holds_what_each_run_measured(first_launch):
    launch, _ = first_launch
    audits = [pd.read_csv(run / "evaluation" / "dprime.csv") for run in launch.run_of("plain")]
    seeds = pd.concat([audit.set_index(["group", "pair"])["dprime"] for audit in audits], axis=1)
    typed = seeds.drop("all", level="pair").groupby("group")
    table = pd.read_csv(launch.workdir / "tables" / "hair.csv").set_index(["row", "group", "pair"])
    plain = table.loc["plain"]
    assert plain["mean"][seeds.index].tolist() == pytest.approx(seeds.mean(axis=1).tolist())
    assert plain["std"][seeds.index].tolist() == pytest.approx(seeds.std(axis=1).tolist())
    gaps = (typed.max() - typed.min()).mean(axis=1)
    assert plain.xs("gap", level="pair")["mean"].tolist() == pytest.approx(gaps.tolist())
    assert table.groupby("row")["seeds"].max().to_dict() == {"plain": 2, "pasted": 1, "diverges": 0}
    assert table.loc["pasted"]["borrows_variance"].all()
    assert table["paper_mean"].isna().all()
    assert pd.read_csv(launch.run_of("pasted")[0] / "metrics.csv")["augmented"].sum() == 16


def test_a_run_of_a_study_is_the_run_that_train_would_make(launch, capsys):
    """Train refuses a folder whose recipe, images or donors are not those of its config."""
    (launch.folder / "one.py").write_text(CONFIG + "config = pasted")
    flags = ["--data.path", launch.paths["faces"], "--eval.path", "None"]
    run = str(launch.run_of("pasted")[0])
    main(["train", "--config", str(launch.folder / "one.py"), "--workdir", run, *flags])
    assert "has finished training" in capsys.readouterr().err


def test_finished_runs_are_skipped_though_everything_has_moved(launch, capsys):
    before = launch.written("runs/**/*") | launch.written("results/*/*.json")
    assert launch() == 0
    assert launch.written("runs/**/*") | launch.written("results/*/*.json") == before
    assert "4 of 4 runs finished" in capsys.readouterr().out


def test_other_training_images_are_refused_and_nothing_is_lost(launch, capsys):
    before = launch.written("results/*/*")
    other = write_synthetic(launch.folder / "other", subjects=48, images_per_subject=4, seed=1)
    launch.paths["faces"] = other
    assert launch() == 2
    assert "was trained on a different dataset" in capsys.readouterr().err
    assert launch.written("results/*/*") == before


def test_another_test_set_is_audited_without_training_and_so_is_a_checkpoint(launch):
    weights = launch.written("runs/*/model.safetensors")
    given = f'Row("given", base, checkpoint={str(launch.run_of("half")[0])!r})'
    source = f'{CONFIG}config = Study([Table("t", [Row("half", half), {given}])])'
    assert launch("--eval.where", "group=A", source=source) == 0
    assert launch.written("runs/*/model.safetensors") == weights
    table = pd.read_csv(launch.workdir / "tables" / "t.csv").set_index("row")
    assert set(table["group"]) == {"A"}
    (kept,) = launch.workdir.glob("runs/*/evaluation-*/dprime.csv")
    assert set(pd.read_csv(kept)["group"]) == {"A", "B"}
    assert table.loc["given", "mean"].tolist() == pytest.approx(table.loc["half", "mean"].tolist())
    assert launch("--report-only") == 2  # The other runs are still on the first test set.


def test_a_trial_in_a_finished_study_keeps_its_report_and_tables(launch):
    def stored(tag=""):
        names = f"report{tag}.html", f"plan{tag}.csv", f"tables{tag}/t.csv"
        return [next(launch.workdir.glob(name)).read_bytes() for name in names]

    source = f'{CONFIG}config = Study([Table("t", [Row("half", half)])])'
    assert launch(source=source) == 0
    before = stored()
    shutil.rmtree(next(launch.workdir.glob("tables-*")))
    for pattern in ("report-*", "plan-*"):
        next(launch.workdir.glob(pattern)).unlink()
    assert launch("--dry-run", "--optim.steps", "3", source=source) == 0
    assert stored() == before
    (launch.workdir / "plan-dry-run.csv").unlink()
    assert launch("--optim.steps", "3", source=source) == 0
    assert stored("-*") == before != stored()


def test_a_later_test_set_changes_no_donors_and_all_runs_leave_out_the_same_people(launch):
    def tasks(**changes):
        plan = plan_study(read_config(launch.config, Study), changes, launch.paths)
        return prepare_tasks(plan, launch.workdir, perform)

    faces = hairjax.open_dataset(launch.paths["faces"])
    trained = set(faces.where("split=train").manifest["subject"])
    for before, after in zip(tasks(), tasks(**{"eval.split": None}), strict=True):
        assert after.inputs.get("donor pool") == before.inputs.get("donor pool")
        assert not len(before.seen.subjects_in(faces))
        left_out = set(after.seen.subjects_in(faces))
        assert len(left_out) >= 10 and left_out <= trained
        assert after.inputs["test set"] != before.inputs["test set"]


def test_a_run_that_another_launch_holds_is_left_alone(launch):
    plan = plan_study(read_config(launch.config, Study), paths=launch.paths)
    task = prepare_tasks(plan, launch.workdir, perform)[0]
    task.slot.reopen()
    with Slot(launch.workdir, task.run.name).claim():
        assert task.is_taken
        task.attempt()
    assert task.slot.status == "trained"
    assert not task.is_taken


@pytest.fixture
def sbatch(tmp_path, monkeypatch):
    """Stand-ins for Slurm's commands. The script that is submitted is copied to this path."""
    folder = tmp_path / "commands"
    folder.mkdir()
    for name in ("sbatch", "srun"):
        (folder / name).write_text(
            f'#!/bin/sh\ncp "$1" {folder}/script\necho Submitted batch job 7'
        )
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return folder / "script"


def test_slurm_gets_a_job_for_each_run_that_is_left(launch, sbatch, capsys):
    for run in launch.run_of("plain"):
        Slot(launch.workdir, run.name).reopen()
    assert launch("--slurm", "partition=a b", "time=90", "mem=", "max-jobs=1") == 0
    assert "Slurm job 7" in capsys.readouterr().out
    script = sbatch.read_text()
    for option in ("array=0-1%1", "partition='a b'", "time=90", "requeue", "signal=USR2@90"):
        assert f"#SBATCH --{option}\n" in script
    assert "--mem" not in script
    assert "--cpus-per-task=8 " in script.partition("srun ")[2]

    (launch.workdir / "report.html").unlink()
    for pickled in sorted(Path(launch.workdir, "slurm").glob("*_submitted.pkl")):
        assert not (launch.workdir / "report.html").exists()
        job = submitit.core.utils.DelayedSubmission.load(pickled)
        job.args[0].fail("cut short")
        job.function.checkpoint(*job.args).result()  # As after a pre-emption.
    assert "4 of 4 runs finished" in (launch.workdir / "report.html").read_text()


@pytest.mark.parametrize(
    ("option", "dropped"),
    [
        ({"mem-per-cpu": "4G"}, "mem"),
        ({"mem_per_gpu": "4G"}, "mem"),
        ({"cpus-per-gpu": "4"}, "cpus-per-task"),
        ({"gres": "gpu:a100:1"}, "gpus-per-node"),
    ],
)
def test_a_default_gives_way_to_an_option_that_slurm_refuses_with_it(sbatch, option, dropped):
    sent = slurm.make_executor(sbatch.parent, option).parameters["additional_parameters"]
    assert {"mem", "cpus-per-task", "gpus-per-node"} - sent.keys() == {dropped}


def test_a_workdir_that_slurm_would_read_as_a_pattern_is_refused(launch, sbatch, capsys):
    launch.workdir = launch.folder / "100%j"
    assert launch("--slurm") == 2
    assert "as a pattern" in capsys.readouterr().err
    assert not list(launch.folder.glob("100*"))
