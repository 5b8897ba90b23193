"""`hairjax study`."""

import logging
import sys
from pathlib import Path
from typing import Any

from hairjax.cli.configs import Parser, apply_overrides
from hairjax.cli.memory import keep_freed_memory
from hairjax.config import Config, flatten
from hairjax.config_files import find_config, read_config
from hairjax.errors import HairjaxError
from hairjax.studies import Study

DESCRIPTION = """Train and audit a grid of runs, then write its tables, figures and report. The same
command run again resumes. Any flag of `hairjax train`, such as --optim.epochs 5, applies to every
run."""
PAPER_DATA = {"casia": "CASIA-WebFace", "webface42m": "WebFace42M", "morph": "MORPH"}

logger = logging.getLogger(__name__)


def main(argv: list[str]) -> None:
    arguments, overrides = _parser().parse_known_args(argv)
    path = find_config(arguments.config)
    study = read_config(path, Study)
    workdir = arguments.workdir or Path("runs") / path.stem
    changes, paths = _changes(overrides), _paths(arguments, study)
    options = _pairs("--slurm", arguments.slurm or [])
    keep_freed_memory()

    from hairjax.studies.report.writing import REPORT, plan_summary, text_summary
    from hairjax.workflows import study as workflow

    plan = workflow.plan_study(study, changes, paths)
    if arguments.dry_run:
        print(plan_summary(workflow.write_plan(plan, workdir)))
        print(f"The plan is in {workflow.plan_path(plan, workdir)}")
        return
    if arguments.slurm is not None and (job := workflow.submit_study(plan, workdir, options)):
        print(f"Queued as Slurm job {job}. Its last run will write {workdir / REPORT}")
        return
    trains_here = arguments.slurm is None and not arguments.report_only
    findings = (workflow.run_study if trains_here else workflow.report_study)(plan, workdir)
    print(text_summary(findings))
    print(f"The report is {workdir / REPORT}")
    if findings.failures and trains_here:
        sys.exit(1)


def _parser() -> Parser:
    parser = Parser("hairjax study", description=DESCRIPTION, allow_abbrev=False)
    add = parser.add_argument
    add("--config", required=True, metavar="FILE", help="a Python file, or a name such as paper")
    add("--workdir", type=Path, metavar="DIR", help="default: runs/ and the config's name")
    for flag, name in PAPER_DATA.items():
        add(f"--{flag}", metavar="PATH", help=f"where {name} is (default: data/{flag})")
    add(
        "--path",
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="where to find a dataset or checkpoint that the config has as OLD; may be repeated",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--dry-run", action="store_true", help="write plan.csv and count the runs; needs no data")
    add("--report-only", action="store_true", help="report on the finished runs; needs no data")
    add(
        "--slurm",
        nargs="*",
        metavar="OPTION=VALUE",
        help="queue the runs on Slurm, with these sbatch options, such as partition=gpu time=600",
    )
    return parser


def _changes(overrides: list[str]) -> dict[str, Any]:
    """The fields that the flags name, with their parsed values."""
    values = flatten(apply_overrides(Config(), overrides, "hairjax study", DESCRIPTION))
    names = [word[2:].partition("=")[0].replace("-", "_") for word in overrides if word[:2] == "--"]
    return {name: values[name] for name in names}


def _paths(arguments: Any, study: Study) -> dict[str, str]:
    paths = _pairs("--path", arguments.path)
    for old in paths.keys() - study.paths:
        raise HairjaxError(f"--path: the study has no {old}, but {', '.join(sorted(study.paths))}")
    given = {f"data/{flag}": getattr(arguments, flag) for flag in PAPER_DATA}
    given = {old: new for old, new in given.items() if new}
    for old in sorted(given.keys() - study.paths):
        logger.warning(f"This study does not read {old}, so {given[old]} is not used.")
    return paths | given


def _pairs(flag: str, words: list[str]) -> dict[str, str]:
    for word in words:
        if "=" not in word:
            raise HairjaxError(f"{flag} {word} lacks an equals sign (see --help)")
    return dict(word.split("=", 1) for word in words)
