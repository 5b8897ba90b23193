"""Cartoon faces, so that the demo and the tests need no download and no real person."""

from hairjax.data.synthetic.writing import BUILT_IN, default_synthetic, write_synthetic

__all__ = ["BUILT_IN", "default_synthetic", "write_synthetic"]
