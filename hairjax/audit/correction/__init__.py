"""Trying a correction on a test set: its errors before and after, and the verdict."""
