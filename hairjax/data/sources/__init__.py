"""One reader for each way that face datasets are distributed."""
