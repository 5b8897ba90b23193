"""Datasets: the manifest, a reader for each format, and the built-in cartoon faces."""

from hairjax.data.dataset import Dataset
from hairjax.data.opening import open_dataset

__all__ = ["Dataset", "open_dataset"]
