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
    masks = commands.add_parser("measure-masks", help="compare a model with a dataset's masks")
    for command in (train, measure, masks):
        command.add_argument(
            "--data", action="append", required=True, help="a dataset of aligned faces; repeatable"
        )
        command.add_argument("--where", action="append", default=[], metavar="COLUMN=VALUE")
    for command in (train, measure):
        command.add_argument(
            "--labels",
            type=Path,
            action="append",
            required=True,
            help="for each dataset: image_id, and `style` or FH37K's columns",
        )
    for command in (measure, masks):
        command.add_argument("--model", type=Path, help="a model file (default: the built-in one)")
    train.add_argument("--dinov2", type=Path, required=True, help="DINOv2's model.safetensors")
    train.add_argument("--resnet", type=Path, required=True, help="ResNet-18's model.safetensors")
    train.add_argument(
        "--masks", type=Path, action="append", help="for each dataset: a folder of 112×112 masks"
    )
    train.add_argument("--out", type=Path, default=Path("runs/hair"))
    train.add_argument("--steps", type=_positive, default=3600)
    train.add_argument("--batch-size", type=_positive, default=32)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    options = vars(parser.parse_args(argv))
    command, sources, where = (options.pop(name) for name in ("command", "data", "where"))
    labels, masks = (
        options.pop(name, None) or [None] * len(sources) for name in ("labels", "masks")
    )
    if not len(sources) == len(labels) == len(masks):
        parser.error("give --labels, and --masks if any, once for each --data")

    from hair_training.faces import read_faces
    from hair_training.measure import measure, measure_masks
    from hair_training.train import train
    from hairjax import devices
    from hairjax.annotate.hair import load_hair_model
    from hairjax.data import open_dataset

    try:
        devices.setup()
        datasets = [open_dataset(source).where(where) for source in sources]
        if command == "train":
            return train([*map(read_faces, datasets, labels, masks)], **options)
        model = load_hair_model(options["model"])
        for dataset, path in zip(datasets, labels, strict=True):
            print(measure(model, dataset, path) if path else measure_masks(model, dataset))
    except (HairjaxError, OSError) as error:
        parser.exit(2, f"hair_training: error: {error}\n")


if __name__ == "__main__":
    main()
