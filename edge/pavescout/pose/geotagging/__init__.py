"""Geotagging: the capture time and pose of each photo, from telemetry or image overlap."""
