"""Matchers that others published: PyTorch checkpoints, safetensors and ONNX."""

from hairjax.inference.published.state_dict import (
    architecture_from_state_dict,
    variables_from_state_dict,
)

__all__ = ["architecture_from_state_dict", "variables_from_state_dict"]
