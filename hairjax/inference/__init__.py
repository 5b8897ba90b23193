"""Loading matchers, and embedding faces with them."""

from hairjax.inference.loading import load_model, load_weights
from hairjax.inference.matcher import Matcher, embed_dataset

__all__ = ["Matcher", "embed_dataset", "load_model", "load_weights"]
