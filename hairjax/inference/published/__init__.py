"""Matchers that others published: PyTorch checkpoints, safetensors and ONNX."""

from hairjax.inference.published.onnx_file import onnx_embedder
from hairjax.inference.published.state_dict import (
    architecture_from_state_dict,
    variables_from_state_dict,
)
from hairjax.inference.published.weights import Weights, read_weights

__all__ = [
    "Weights",
    "architecture_from_state_dict",
    "onnx_embedder",
    "read_weights",
    "variables_from_state_dict",
]
