"""Autopilot telemetry, from a live link or a log."""
