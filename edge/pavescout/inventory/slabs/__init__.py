"""The slabs of a concrete section: their grid, and their sample units."""
