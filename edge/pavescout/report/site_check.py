"""Detects a site file that does not overlap the imagery."""

import numpy as np
import shapely

from pavescout.geometry.projection import MAX_PROJECTION_RADIUS_M, WGS84, LocalProjection
from pavescout.pose.image_layout import ImageLayout
from pavescout.pose.placement import project_site

_COMPASS_POINTS = ("north", "northeast", "east", "southeast", "south", "southwest", "west", "northwest")


def get_site_mismatch_warning(layout: ImageLayout, projection: LocalProjection) -> str | None:
    """Return a warning with the site's distance and direction, or None if there is no site or an image overlaps it."""
    if not (layout.site_sections and layout.georeferenced_images):
        return None
    imagery = shapely.geometrycollections([item.view.footprint for item in layout.georeferenced_images])
    corners = shapely.get_coordinates([section.shape for section in layout.site_sections])
    endpoints = np.array([projection.to_degrees(shapely.get_coordinates(imagery.centroid))[0], corners[0]])
    if site := project_site(projection, layout.site_sections):
        gap = shapely.shortest_line(imagery, site)
        if not gap.length:
            return None
        endpoints = projection.to_degrees(shapely.get_coordinates(gap))
    bearing, _, distance_m = WGS84.inv(*endpoints[0], *endpoints[1])
    distance_text = f"{distance_m:,.0f} m" if distance_m < 10_000 else f"{distance_m / 1000:,.0f} km"
    is_swapped = projection.compute_distance_m(*corners[0, ::-1]) < MAX_PROJECTION_RADIUS_M < distance_m
    remedy = "Its longitudes and latitudes are swapped" if is_swapped else "Check the file and its CRS"
    direction = _COMPASS_POINTS[round(bearing / 45) % 8]
    return f"The site file misses the imagery by {distance_text}, to the {direction}. {remedy}."
