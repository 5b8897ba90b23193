"""Finding and running a config file."""

import runpy
import sys
import traceback
from pathlib import Path
from typing import TypeVar

from hairjax.errors import HairjaxError

Loaded = TypeVar("Loaded")

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the configs inside the package, and a clone beside it.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def find_config(name: str) -> Path:
    """A file, or the name of a shipped config."""
    for path in (Path(name), SHIPPED / f"{name}.py"):
        if path.is_file():
            return path
    shipped = ", ".join(sorted(path.stem for path in SHIPPED.glob("*.py")))
    raise HairjaxError(f"--config {name} does not exist: give a Python file, or one of {shipped}")


def read_config(given: Loaded | str | Path, kind: type[Loaded]) -> Loaded:
    """Run a config file, and take its variable `config`. A config is returned as it is."""
    if isinstance(given, kind):
        return given
    path = find_config(str(given))
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # So that it can import the user's modules beside it.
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
