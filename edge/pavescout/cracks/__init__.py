"""Crack detection, tracing, width measurement, merging across images, severity and metrics."""
