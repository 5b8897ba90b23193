"""The run folder: its record, its checkpoints and its finished weights."""
