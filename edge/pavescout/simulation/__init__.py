"""Synthetic pavement with ground truth, and simulated survey flights over it."""
