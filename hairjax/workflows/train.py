"""Train a matcher, or resume its training, and then audit it."""

import contextlib
import dataclasses
import logging
from pathlib import Path
from typing import Any, NamedTuple

from hairjax import devices, files, hosts
from hairjax.audit import Evaluation
from hairjax.audit.opening import check_test_set
from hairjax.config import Config, Eval, check
from hairjax.config_files import read_config
from hairjax.inference import load_model
from hairjax.runs import folder as runs
from hairjax.runs.seen import Seen
from hairjax.training import final_audit, validation
from hairjax.training.inputs import Rows, flags_of
from hairjax.training.job import open_job, read_examples, run
from hairjax.training.report import write_report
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
    return train_run(read_config(config, Config), Path(workdir))


def train_run(config: Config, workdir: Path, seen_in_study: Seen | None = None) -> TrainResult:
    """A study has checked the test set and chosen the donors, and says whom audits leave out."""
    check(config)
    hosts.join(config.run)
    devices.setup()
    job = open_job(config, workdir, bars_test_subjects=seen_in_study is None)
    record, test_set = job.record(), job.test_set
    runs.refuse_other_run(workdir, record)
    if test_set is not None:
        final_audit.refuse_other_audit(workdir, test_set, config.eval)
    if test_set is not None and seen_in_study is None:
        with flags_of("eval"):
            check_test_set(test_set.whole, final_audit.options(test_set, config.eval, job.seen))
    read = None
    if not runs.is_finished(workdir):
        sets = validation.open_sets(config.validation, job.seen)
        read = *read_examples(job), sets

    with files.exclusive(workdir) if hosts.is_main() else contextlib.nullcontext():
        if hosts.is_main():
            runs.refuse_other_run(workdir, record)  # Another process may have come first.
            job.store(record)
        hosts.meet("start")
        if read is None:
            logger.info(f"{workdir} has finished training.")
        result = TrainResult(workdir, is_finished=read is None or run(job, *read))
        try:
            if hosts.is_main() and result.is_finished and test_set is not None:
                model = load_model(workdir, backbone=job.network.custom.backbone)
                audit = audit_run(model, test_set, config.eval, workdir, seen_in_study)
                result = result._replace(audit=audit)
            if hosts.is_main():
                write_report(workdir)
        finally:
            hosts.meet("end")
    return result


def audit_run(
    model: Any, test_set: Rows, config: Eval, workdir: Path, also_seen: Seen | None
) -> Evaluation:
    options = dataclasses.replace(final_audit.options(test_set, config, also_seen), models=[model])
    final_audit.keep_unknown_audit(workdir)
    with flags_of("eval"):
        audit = evaluate(test_set.whole, workdir / runs.EVALUATION, options)
    final_audit.mark_audit(workdir, config)
    return audit
