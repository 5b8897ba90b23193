"""Train a matcher, or resume its training, and then audit it."""

import contextlib
import logging
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from hairjax import devices, files
from hairjax.audit import Evaluation
from hairjax.audit.checks import trained_on
from hairjax.config import Config, Eval, check
from hairjax.config_files import read_config
from hairjax.data import Dataset
from hairjax.inference import load_model
from hairjax.runs import folder as runs
from hairjax.runs.seen import seen_in, write_seen
from hairjax.training.inputs import refuse_other_evaluation
from hairjax.training.job import open_job, read_examples, run
from hairjax.workflows.evaluate import evaluate

logger = logging.getLogger(__name__)


class TrainResult(NamedTuple):
    """`audit` is what `evaluate` returned, or None if the run was not evaluated."""

    workdir: Path
    is_finished: bool
    audit: Evaluation | None = None


def train(config: Config | str | Path, workdir: str | Path) -> TrainResult:
    """Bring the run in `workdir` to its end, from wherever it stands, and evaluate it.

    `config` may also be a config file, or the name of a shipped one.
    """
    config, workdir = read_config(config, Config), Path(workdir)
    check(config)
    devices.join_hosts(config.run)
    devices.setup()
    job = open_job(config)
    record, test_set = job.record(), job.test_set
    runs.refuse_other_run(workdir, record)
    if test_set is not None:
        refuse_other_evaluation(workdir / runs.EVALUATION, test_set, config.eval)
        tested = pd.Index(test_set.manifest["subject"].unique())
        for warning in trained_on("This run", frozenset(job.subjects), tested):
            logger.warning(f"Warning: {warning}")
    read = None if runs.is_finished(workdir) else read_examples(job, not runs.is_run(workdir))

    is_main = devices.is_main_process()
    with files.exclusive(workdir) if is_main else contextlib.nullcontext():
        runs.refuse_other_run(workdir, record)  # Another process may have come first.
        if is_main and not runs.is_run(workdir):
            runs.create(workdir, record)
            runs.write_subjects(workdir, job.subjects.array)
            write_seen(workdir, seen_in(job.dataset))
        if read is None:
            logger.info(f"{workdir} has finished training.")
        elif not run(job, workdir, *read):
            return TrainResult(workdir, is_finished=False)
        if test_set is None or not is_main:
            return TrainResult(workdir, is_finished=True)
        model = load_model(workdir, backbone=job.network.custom.backbone)
        return TrainResult(workdir, True, audit_run(model, test_set, config.eval, workdir))


def audit_run(model: Any, test_set: Dataset, config: Eval, workdir: Path) -> Evaluation:
    flags = {"flip": config.flip, "dprime_only": config.dprime_only}
    return evaluate(test_set, workdir / runs.EVALUATION, None, models=[model], **flags)
