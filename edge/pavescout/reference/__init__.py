"""Build a 3D reference model of a site, and register photos to it."""
