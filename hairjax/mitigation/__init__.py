"""A map of a matcher's embeddings that lessens its hair bias: the fit, its trial and its report."""
