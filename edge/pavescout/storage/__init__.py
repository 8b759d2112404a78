"""Persistence of a survey's records and task queue in survey.sqlite."""
