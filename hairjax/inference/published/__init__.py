"""Matchers that others published: PyTorch checkpoints, safetensors and ONNX."""
