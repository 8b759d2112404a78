"""Detects, traces and segments the markings in one image."""
