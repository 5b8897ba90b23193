"""Datasets: the manifest, a reader for each format, and the built-in cartoon faces."""

from hairjax.data.dataset import Dataset
from hairjax.data.opening import open_dataset
from hairjax.data.synthetic import write_synthetic

__all__ = ["Dataset", "open_dataset", "write_synthetic"]
