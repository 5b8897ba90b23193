"""`hairjax train`."""

from pathlib import Path

from hairjax.cli.configs import Parser, apply_overrides
from hairjax.cli.memory import keep_freed_memory
from hairjax.config import Config, check
from hairjax.config_files import find_config, read_config
from hairjax.errors import HairjaxError

DESCRIPTION = """Train a matcher, then audit it. The same command run again resumes.

--config FILE: a Python file that sets `config`, or a shipped one by name, such as demo.

--workdir DIR: where the run is kept (default: runs/ and the config's name).

Each flag below changes one field of the config."""


def main(argv: list[str]) -> None:
    parser = Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config")
    parser.add_argument("--workdir", type=Path)
    arguments, overrides = parser.parse_known_args(argv)
    path = arguments.config and find_config(arguments.config)
    base = read_config(path, Config) if path else Config()
    check(base)
    config = apply_overrides(base, overrides, "hairjax train", DESCRIPTION)
    if not path:
        raise HairjaxError("--config is required: try --config demo")
    check(config)
    keep_freed_memory()  # Before pandas starts a thread with a heap of its own.

    from hairjax.workflows.train import train

    result = train(config, arguments.workdir or Path("runs") / path.stem)
    if result.audit is not None:
        print(result.audit.summary())
    print(f"The run is in {result.workdir}, with its curves in report.html")
