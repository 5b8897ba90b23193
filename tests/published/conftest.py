import pytest


@pytest.fixture
def graph(tmp_path):
    """Writes an ONNX file from its text syntax. The input is `x`."""
    onnx = pytest.importorskip("onnx")

    def write(body, shape="n, 3, 112, 112", outputs="float[n, 3] y", name="matcher", **settings):
        dtype, opset = settings.get("dtype", "float"), settings.get("opset", 13)
        head = f'<ir_version: 8, opset_import: ["": {opset}]> g ({dtype}[{shape}] x) => ({outputs})'
        path = tmp_path / f"{name}.onnx"
        path.parent.mkdir(exist_ok=True)
        onnx.save(
            onnx.parser.parse_model(f"{head} <{settings.get('weights', '')}> {{{body}}}"), path
        )
        return path

    return write
