"""Estimation of a marking's wear."""
