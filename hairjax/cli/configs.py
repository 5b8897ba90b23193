"""Finding a config file, and applying `--section.field VALUE` to it."""

import argparse
import contextlib
import difflib
import io
import runpy
import traceback
from pathlib import Path
from typing import Any, TypeVar

import tyro

from hairjax.config import flatten
from hairjax.errors import HairjaxError

Loaded = TypeVar("Loaded")

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the configs inside the package, and a clone beside it.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


class Parser(argparse.ArgumentParser):
    """An argument parser whose errors are one line."""

    def error(self, message: str) -> Any:
        raise HairjaxError(f"{message} (see --help)")


def find_config(name: str) -> Path:
    """A file, or the name of a shipped config."""
    for path in (Path(name), SHIPPED / f"{name}.py"):
        if path.is_file():
            return path
    shipped = ", ".join(sorted(path.stem for path in SHIPPED.glob("*.py")))
    raise HairjaxError(f"--config {name} does not exist: give a Python file, or one of {shipped}")


def read_config(path: Path, kind: type[Loaded]) -> Loaded:
    """Run a config file, and take its variable `config`."""
    try:
        config = runpy.run_path(str(path)).get("config")
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise HairjaxError(f"{where}: {error}: mend the config (--help lists the fields)") from None
    if not isinstance(config, kind):
        found = "none" if config is None else f"a {type(config).__name__}"
        raise HairjaxError(f"{path} must set `config` to a {kind.__name__}, and it sets {found}")
    return config


def apply_overrides(config: Loaded, argv: list[str], prog: str, description: str) -> Loaded:
    """Parse the flags that are named after the config's fields. `--help` lists them."""
    names = flatten(config)
    for word in argv:
        name = word[2:].partition("=")[0].replace("-", "_")
        if word.startswith("--") and name not in names and name != "help":
            close = difflib.get_close_matches(name, names, 1)
            advice = f"did you mean --{close[0]}?" if close else "--help lists the fields"
            raise HairjaxError(f"unknown config field --{name}: {advice}")
    complaint = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint):
            return tyro.cli(
                type(config),
                default=config,
                args=argv,
                prog=prog,
                description=description,
                use_underscores=True,
                config=(tyro.conf.FlagConversionOff,),
            )
    except SystemExit as stop:
        if not stop.code:
            raise
    # Tyro draws a box: a title, the fault, a rule, and then general help.
    fault = complaint.getvalue().partition("\n")[2].partition("──")[0]
    raise HairjaxError(f"{' '.join(fault.replace('│', ' ').split())} (see --help)")
