"""Parsing flags, and applying `--section.field VALUE` to a config."""

import argparse
import contextlib
import dataclasses
import difflib
import io
from typing import Any

import tyro

from hairjax.config import Config, Custom, flatten
from hairjax.errors import HairjaxError


class Parser(argparse.ArgumentParser):
    """An argument parser whose errors are one line."""

    def error(self, message: str) -> Any:
        raise HairjaxError(f"{message} (see --help)")


@dataclasses.dataclass(frozen=True)
class _Flags(Config):
    custom: tyro.conf.Suppress[Custom | None] = None


def apply_overrides(config: Config, argv: list[str], prog: str, description: str) -> Config:
    """Parse the flags that are named after the config's fields. `--help` lists them."""
    names = flatten(config).keys() - {"custom"}
    for word in argv:
        name = word[2:].partition("=")[0].replace("-", "_")
        if word.startswith("--") and name not in names and name != "help":
            close = difflib.get_close_matches(name, names, 1)
            advice = f"did you mean --{close[0]}?" if close else "--help lists the fields"
            raise HairjaxError(f"unknown config field --{name}: {advice}")
    complaint = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint):
            parsed = tyro.cli(
                _Flags,
                default=_Flags(**vars(dataclasses.replace(config, custom=None))),
                args=argv,
                prog=prog,
                description=description,
                use_underscores=True,
                config=(tyro.conf.FlagConversionOff,),
            )
        return dataclasses.replace(Config(**vars(parsed)), custom=config.custom)
    except SystemExit as stop:
        if not stop.code:
            raise
    # Tyro draws a box: a title, the fault, a rule, and then general help.
    fault = complaint.getvalue().partition("\n")[2].partition("──")[0]
    raise HairjaxError(f"{' '.join(fault.replace('│', ' ').split())} (see --help)")
