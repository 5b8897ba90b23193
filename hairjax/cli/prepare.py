"""Turn photos or a packed set into a dataset: aligned faces, landmarks, hair labels and masks."""

from pathlib import Path

from hairjax.cli.configs import Parser


def main(argv: list[str]) -> None:
    parser = Parser(prog="hairjax prepare", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("source", help="a folder per person, a manifest, RecordIO, MORPH, CelebA or a .bin set")
    add("--out", type=Path, metavar="DIR", help="a new folder (default: runs/prepared/SOURCE)")
    add("--aligned", action="store_true", help="the images are aligned 112×112 faces already")
    add("--assume-aligned", action="store_true", help="--aligned, with no check that they are")
    add(
        "--corrections",
        type=Path,
        metavar="FILE",
        help="apply what review.html saved; to the source itself, if it is a prepared folder",
    )
    add(
        "--relabel",
        nargs="+",
        action="extend",
        default=[],
        choices=("hair", "sex", "landmarks", "masks"),
        metavar="LABEL",
        help="replace the source's own hair, sex, landmarks or masks with hairjax's",
    )
    add(
        "--hair-threshold",
        type=float,
        default=0.7,
        metavar="P",
        help="the probability from which an attribute is on (default: %(default)s)",
    )
    add("--hair-model", type=Path, metavar="FILE", help="a facial-hair model that you trained")

    add = parser.add_argument_group("labels that you already have").add_argument
    add("--hair-predictions", type=Path, metavar="FILE", help="the FH37K classifier's output")
    add("--hair-scale", choices=("logits", "probabilities"), help="what that file's numbers are")
    add("--masks", type=Path, metavar="DIR", help="facial-hair masks, named as the images are")
    add("--landmarks", type=Path, metavar="DIR", help=".pts files that are not beside the images")
    arguments = vars(parser.parse_args(argv))

    from hairjax.workflows.prepare import Options, is_only_correcting, prepare

    source, out = arguments.pop("source"), arguments.pop("out")
    options, path = Options(**arguments), Path(source).expanduser()
    folder = path.parent if path.stem == "manifest" else path
    if out is None and is_only_correcting(folder, options):
        out = folder
    print(prepare(source, out or Path("runs", "prepared", path.resolve().stem), options).summary())
