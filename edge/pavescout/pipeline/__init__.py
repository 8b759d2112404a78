"""Scheduling of the processing stages, the worker and GPU processes, and the batch commands."""
