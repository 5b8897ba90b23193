"""`hairjax evaluate`."""

import argparse
from pathlib import Path
from typing import Any

from hairjax.cli.configs import Parser
from hairjax.pixels import COLORS, PIXELS

DESCRIPTION = """Audit one or more face matchers: d′ and error rates for each group and pair type,
with intervals over subjects, as CSV files and a report.html."""

_SEVERAL: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}


def main(argv: list[str]) -> None:
    parser = Parser(prog="hairjax evaluate", description=DESCRIPTION, allow_abbrev=False)
    add_inputs(parser, needs_data=False)
    _add_scores(parser)
    _add_measures(parser)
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


def add_inputs(parser: argparse.ArgumentParser, needs_data: bool = True) -> None:
    """The flags that choose faces and matchers: `data`, and fields of `AuditOptions`."""
    add = parser.add_argument_group("the test set").add_argument
    add(
        "--data",
        required=needs_data,
        metavar="D",
        help="a manifest, a dataset folder or a packed set",
    )
    add("--where", **_SEVERAL, metavar="COLUMN=VALUE", help="keep only these rows")
    add("--attribute", default="hair", metavar="COLUMN", help="what to audit (default: hair)")
    add(
        "--per-subject",
        type=int,
        metavar="N",
        help="keep at most N images of each subject and category",
    )
    add("--all-men", action="store_true", help="everyone whose sex is not given is a man")
    add(
        "--insist",
        **_SEVERAL,
        metavar="CHECK",
        help="go on with embeddings that seem out of `order` or faces out of `alignment`, or keep "
        "`copies` or people that a model was `trained` on. The report says so",
    )

    add = parser.add_argument_group("the matchers").add_argument
    add("--model", **_SEVERAL, dest="models", metavar="M", help="a run folder or published weights")
    add(
        "--color",
        **_SEVERAL,
        choices=[*COLORS, "auto"],
        help="a model's channel order, if its file does not tell: one value, or one for each model",
    )
    add(
        "--pixels",
        **_SEVERAL,
        choices=[*PIXELS, "auto"],
        help="a model's input range, likewise: 0–255, 0–1, ±1, or ImageNet's mean and deviation",
    )
    add("--no-flip", action="store_false", dest="flip", help="do not add the mirror's embedding")
    add(
        "--embeddings",
        **_SEVERAL,
        metavar="E.npy",
        help="a row per image in the manifest's order, before --where; or a .npz from an audit",
    )
    add(
        "--embeddings-order",
        choices=["manifest", "row"],
        help="what E.npy follows, if the manifest was sorted or filtered since it was written",
    )
    add("--name", **_SEVERAL, dest="names", help="what to call them: models first, then embeddings")


def _add_scores(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "a matcher known by its scores; --data may label them"
    ).add_argument
    add(
        "--scores",
        **_SEVERAL,
        metavar="FILE",
        help="a table of pairs, or a genuine and an impostor list",
    )
    add(
        "--score-column",
        **_SEVERAL,
        dest="score_columns",
        metavar="NAME",
        help="the columns to audit",
    )
    add("--distance", action="store_true", help="lower scores mean more alike")
    add(
        "--failed-score",
        **_SEVERAL,
        dest="failed_scores",
        type=float,
        metavar="X",
        help="a score that stands for a failed comparison",
    )


def _add_measures(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the threshold; give at most one").add_argument
    add(
        "--fmr",
        action="extend",
        nargs="+",
        type=float,
        metavar="F",
        help="the target FMR over all pairs, or several (default: 1e-4)",
    )
    add("--threshold", type=float, metavar="T", help="the score from which a pair matches")
    add("--dprime-only", action="store_true", help="none: skip the pass over all pairs")

    add = parser.add_argument_group("further measures").add_argument
    add("--pairs", metavar="FILE", help="an LFW pair list, for the 10-fold verification accuracy")
    add("--search", action="store_true", help="1:N identification, by any `role` column")
    add("--fpir", type=float, metavar="F", help="the search's target FPIR (default: 0.01)")
    add(
        "--counterfactual",
        action="store_true",
        help="score the clean-shaven men again with a pasted beard, and with a sham",
    )
    add("--donors", metavar="D", help="a dataset to take the beards from (default: the test set)")
    add("--correction", metavar="DIR", help="audit with and without what `mitigate` wrote")
