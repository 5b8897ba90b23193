"""Train a facial-hair model, or measure one."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from hairjax.errors import HairjaxError


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m hair_training", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    train = commands.add_parser("train", help="train a model")
    measure = commands.add_parser("measure", help="compare a model with labels")
    for command in (train, measure):
        command.add_argument("--data", required=True, help="a dataset of aligned faces")
        command.add_argument("--where", action="append", default=[], metavar="COLUMN=VALUE")
        command.add_argument(
            "--labels", type=Path, required=True, help="image_id, and `style` or FH37K's columns"
        )
    train.add_argument("--dinov2", type=Path, required=True, help="DINOv2's model.safetensors")
    train.add_argument("--resnet", type=Path, required=True, help="ResNet-18's model.safetensors")
    train.add_argument("--masks", type=Path, help="a folder of 112×112 masks, named as the images")
    train.add_argument("--out", type=Path, default=Path("runs/hair"))
    train.add_argument("--steps", type=_positive, default=2200)
    train.add_argument("--batch-size", type=_positive, default=32)
    measure.add_argument("--model", type=Path, help="a model file (default: the built-in one)")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    options = vars(parser.parse_args(argv))

    from hair_training.measure import measure
    from hair_training.train import train
    from hairjax import devices
    from hairjax.annotate.hair import load_hair_model
    from hairjax.data import open_dataset

    try:
        devices.setup()
        dataset = open_dataset(options.pop("data")).where(options.pop("where"))
        if options.pop("command") == "train":
            train(dataset, **options)
        else:
            print(measure(load_hair_model(options["model"]), dataset, options["labels"]))
    except (HairjaxError, OSError) as error:
        parser.exit(2, f"hair_training: error: {error}\n")


if __name__ == "__main__":
    main()
