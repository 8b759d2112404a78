"""Training code shared by all models. Requires the `train` extra."""
