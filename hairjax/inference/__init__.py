"""Loading matchers, and embedding faces with them."""

from hairjax.inference.loading import load_model, load_weights
from hairjax.inference.model import Model, embed_dataset

__all__ = ["Model", "embed_dataset", "load_model", "load_weights"]
