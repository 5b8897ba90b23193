"""Running a study's tasks as a Slurm job array, through submitit."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import submitit

from hairjax.errors import HairjaxError
from hairjax.notes import log_to_stderr
from hairjax.studies.task import Task

DEFAULTS = {"time": "1440", "gpus-per-node": "1", "cpus-per-task": "8", "mem": "32G"}
_ALTERNATIVES = {
    "mem": ("mem-per-cpu", "mem-per-gpu"),
    "cpus-per-task": ("cpus-per-gpu",),
    "gpus-per-node": ("gpus", "gpus-per-task", "gpus-per-socket"),
}
"""Slurm refuses a default together with any of these, or adds the two up."""
_LONG_NAMES = {"A": "account", "c": "cpus-per-task", "G": "gpus", "p": "partition", "t": "time"}
MAX_TIMEOUTS = 20
"""How often a job is queued again after reaching its time limit. Pre-emptions do not count."""


class _Job(submitit.helpers.Checkpointable):
    """On Slurm's warning signal, training saves, and then submitit queues this very call again."""

    def __call__(self, task: Task, afterwards: Callable[[], object]) -> None:
        log_to_stderr()
        if task.slot.failure():  # The shutdown that led to a requeue can look like a failure.
            task.reopen()
        task.attempt()
        afterwards()


def make_executor(workdir: Path, options: Mapping[str, str]) -> submitit.SlurmExecutor:
    """`options` are those of sbatch. An empty value drops a default."""
    given = {name.lstrip("-").replace("_", "-"): value for name, value in options.items()}
    given = {_LONG_NAMES.get(name, name): value for name, value in given.items()}
    for name, value in DEFAULTS.items():
        is_replaced = any(given.get(other) for other in _ALTERNATIVES.get(name, ()))
        if not is_replaced and (name != "gpus-per-node" or "gpu" not in given.get("gres", "")):
            given.setdefault(name, value)
    numbers = {"time": given.pop("time"), "array_parallelism": given.pop("max-jobs", "256")}
    if not all(value.isdecimal() and int(value) > 0 for value in numbers.values()):
        raise HairjaxError("--slurm: time (in minutes) and max-jobs must be whole numbers above 0")
    if not shutil.which("sbatch") or not shutil.which("srun"):
        raise HairjaxError("--slurm needs sbatch and srun: launch from a login node, or drop it")
    if {"%", "\\"} & set(str(logs := workdir.resolve() / "slurm")):
        raise HairjaxError(
            f"Slurm would read the % or \\ in {logs.parent} as a pattern: choose another --workdir"
        )
    executor = submitit.SlurmExecutor(logs, max_num_timeout=MAX_TIMEOUTS)
    cores = given.get("cpus-per-task")
    executor.update_parameters(
        job_name="hairjax",
        ntasks_per_node=1,
        stderr_to_stdout=True,
        srun_args=[f"--cpus-per-task={cores}"] if cores else [],  # Slurm 22.05 does not pass it on.
        additional_parameters={"requeue": True, **{k: v for k, v in given.items() if v}},
        **{name: int(value) for name, value in numbers.items()},
    )
    return executor


def submit(
    executor: submitit.SlurmExecutor, tasks: Sequence[Task], afterwards: Callable[[], object]
) -> str:
    """Queue a job for each task, which calls `afterwards` at its end. Returns the array's id."""
    try:
        jobs = executor.map_array(_Job(), tasks, [afterwards] * len(tasks))
    except submitit.core.utils.FailedJobError as error:
        raise HairjaxError(
            f"sbatch refused the jobs ({error}): check the --slurm options"
        ) from None
    return jobs[0].job_id.partition("_")[0]
