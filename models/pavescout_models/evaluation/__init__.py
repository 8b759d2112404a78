"""Evaluation of a model against labelled images or field measurements."""
