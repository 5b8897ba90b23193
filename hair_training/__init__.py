"""Trains and measures the facial-hair model that hairjax ships. See docs/hair-model.md."""
