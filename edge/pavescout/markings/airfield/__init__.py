"""Finds and rates markings that are larger than a photo, on the ground mosaic of the stored previews."""
