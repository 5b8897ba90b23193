"""`hairjax evaluate`."""

from pathlib import Path
from typing import Any

from hairjax.cli.configs import Parser

DESCRIPTION = """Audit one or more face matchers: d′ and error rates for each group and pair type,
with intervals over subjects, as CSV files and a report.html."""


def main(argv: list[str]) -> None:
    parser = Parser(prog="hairjax evaluate", description=DESCRIPTION, allow_abbrev=False)
    several: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}

    add = parser.add_argument_group("the test set").add_argument
    add("--data", required=True, metavar="D", help="a manifest, a dataset folder or a packed set")
    add("--where", **several, metavar="COLUMN=VALUE", help="keep only these rows")
    add("--attribute", default="hair", metavar="COLUMN", help="what to audit (default: hair)")
    add("--pairs", metavar="FILE", help="an LFW pair list, for the 10-fold verification accuracy")

    add = parser.add_argument_group("the matchers; several are compared side by side").add_argument
    add("--model", **several, dest="models", metavar="M", help="a run folder or published weights")
    add(
        "--embeddings",
        **several,
        metavar="E.npy",
        help="a row per image in the manifest's order, before --where; or a .npz from an audit",
    )
    add(
        "--embeddings-order",
        choices=["manifest", "row"],
        help="what E.npy follows, if the manifest was sorted or filtered since it was written",
    )
    add("--name", **several, dest="names", help="what to call them: models first, then embeddings")
    add(
        "--color", choices=["rgb", "bgr"], help="a model's channel order, if its file does not tell"
    )
    add("--no-flip", action="store_false", dest="flip", help="do not add the mirror's embedding")

    add = parser.add_argument_group("the threshold; give at most one").add_argument
    add("--fmr", type=float, metavar="F", help="the target FMR over all pairs (default: 1e-4)")
    add("--threshold", type=float, metavar="T", help="the cosine from which a pair matches")
    add("--dprime-only", action="store_true", help="none: skip the pass over all pairs")

    add = parser.add_argument_group("the output").add_argument
    add("--out", metavar="DIR", help="where to write (default: a folder under runs/audits)")
    add("--examples", action="store_true", help="put photos of the hardest pairs in the report")
    flags = vars(parser.parse_args(argv))

    from hairjax.audit import AuditOptions, folder, open_inputs
    from hairjax.workflows.evaluate import run_audit

    data, out = flags.pop("data"), flags.pop("out")
    inputs = open_inputs(data, AuditOptions(**flags))
    out, earlier = (Path(out), []) if out else folder.default_folder(inputs)
    print(run_audit(inputs, out, earlier).summary())
