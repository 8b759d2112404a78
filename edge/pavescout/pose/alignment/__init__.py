"""Alignment of cameras from the tie points of overlapping photos."""
