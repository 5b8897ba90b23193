"""`hairjax export`."""

from hairjax.cli.configs import Parser
from hairjax.pixels import COLORS, PIXELS

DESCRIPTION = """Write a matcher for other tools: as ONNX that takes RGB in [-1, 1], or as
safetensors for AdaFace's PyTorch network, which takes BGR."""


def main(argv: list[str]) -> None:
    parser = Parser(prog="hairjax export", description=DESCRIPTION, allow_abbrev=False)
    add = parser.add_argument
    add("--model", required=True, metavar="M", help="a run folder, published weights or ONNX")
    add("--out", required=True, metavar="FILE", help="a .onnx or a .safetensors")
    add("--correction", metavar="DIR", help="what `mitigate` wrote, to fold into the ONNX file")
    add("--color", choices=COLORS, help="the channel order of M, if its file does not tell")
    add("--pixels", choices=PIXELS, help="the input range of M, likewise")
    flags = vars(parser.parse_args(argv))

    from hairjax.workflows.export import export

    print(f"Wrote {export(**flags)}")
