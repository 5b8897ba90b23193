"""The `hairjax` command. Each subcommand is a module here with a `main(argv)`."""

import argparse
import errno
import importlib
import sys
import warnings
from collections.abc import Sequence

import hairjax
from hairjax.errors import HairjaxError
from hairjax.notes import log_to_stderr

COMMANDS = {
    "prepare": "turn photos or a packed set into a dataset",
    "train": "train a matcher, or resume its training, then evaluate it",
    "evaluate": "audit a matcher for facial-hair bias",
    "study": "run a grid of trainings, and make the paper's tables and figures",
    "mitigate": "fit a correction of a matcher's embeddings, and audit it on held-out people",
    "export": "write a matcher as ONNX or safetensors",
}


def main(argv: Sequence[str] | None = None) -> None:
    argv = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="hairjax", description=hairjax.__doc__)
    parser.add_argument("--version", action="version", version=hairjax.__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    command = parser.parse_args(argv[:1]).command

    log_to_stderr()
    # Pillow warns from 89 megapixels, and hairjax has a limit of its own.
    warnings.filterwarnings("ignore", module="PIL.Image", category=RuntimeWarning)
    try:
        importlib.import_module(f"hairjax.cli.{command}").main(argv[1:])
    except (HairjaxError, OSError) as error:
        message = " ".join(str(error).splitlines())
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            message += ": free some space, and run the same command again"
        parser.exit(2, f"hairjax {command}: error: {message}\n")
    except KeyboardInterrupt:
        parser.exit(130, f"hairjax {command}: interrupted\n")
