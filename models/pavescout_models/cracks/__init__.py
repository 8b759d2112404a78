"""Training of the crack model."""
