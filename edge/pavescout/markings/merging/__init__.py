"""Merges the observations of all views, so that each marking appears once."""
