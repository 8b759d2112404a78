"""Readers for photos, orthophotos, video, site files, tables and telemetry."""
