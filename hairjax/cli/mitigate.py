"""`hairjax mitigate`."""

from hairjax.cli.configs import Parser
from hairjax.cli.evaluate import add_inputs

DESCRIPTION = """Fit a small map of a matcher's embeddings that lessens its facial-hair bias, and
needs no label at run time. Its report tries it on held-out people, and says whether to use it."""


def main(argv: list[str]) -> None:
    parser = Parser(prog="hairjax mitigate", description=DESCRIPTION, allow_abbrev=False)
    add_inputs(parser)
    parser.set_defaults(per_subject=6)
    add = parser.add_argument_group("the correction; --per-subject is 6 by default").add_argument
    add("--out", required=True, metavar="DIR", help="where to write it, with its report")
    add(
        "--learn-from",
        choices=["auto", "labelled", "pasted", "both"],
        default="auto",
        help="real beards, pasted ones, or both (default: all that the matcher and the data allow)",
    )
    add("--donors", metavar="D", help="a dataset to take pasted beards from (default: --data)")
    add("--fmr", type=float, default=1e-3, metavar="F", help="the trial's FMR (default: 1e-3)")
    flags = vars(parser.parse_args(argv))

    from hairjax.workflows.mitigate import mitigate

    print(mitigate(**flags).summary())
