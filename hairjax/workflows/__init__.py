"""Prepare, train, evaluate and study, as Python functions."""
