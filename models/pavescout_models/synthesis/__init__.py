"""Synthetic pavement and distresses for training."""
