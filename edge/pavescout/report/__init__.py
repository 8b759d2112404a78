"""Writes a survey's outputs: the report page, GeoJSON and the exports."""
