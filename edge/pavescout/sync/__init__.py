"""Replicate a survey from the aircraft to the laptop."""
