"""Derives findings and sample units from observations, poses, the site and corrections."""
