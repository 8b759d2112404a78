"""Anchors a shape to image pixels, so that it stays on the same pavement when poses change."""

from itertools import groupby, repeat

import numpy as np
import shapely

from pavescout.arrays import Points
from pavescout.geometry.polygons import union_polygons
from pavescout.inventory.build import Inventory
from pavescout.storage.records.corrections import Correction, PixelAnchor

_ANCHOR_SPACING_M = 0.5


def compute_anchors(shape: shapely.Geometry, inventory: Inventory) -> list[list[PixelAnchor]]:
    """Return anchors for each part of `shape`, tying each vertex to the image of the nearest assigned region."""
    tree = shapely.STRtree([region.polygon for region in inventory.regions])
    parts = []
    for part in shapely.get_parts(shape.simplify(0.005).segmentize(_ANCHOR_SPACING_M)):
        points = shapely.get_coordinates(getattr(part, "exterior", part))
        anchors: list[PixelAnchor] = []
        region_indices = tree.nearest(shapely.points(points))
        for run in np.split(np.arange(len(points)), np.flatnonzero(np.diff(region_indices)) + 1):
            region, projection = inventory.regions[region_indices[run[0]]], inventory.projection
            pixels = map(tuple, region.view.to_pixels(points[run]).round(2).tolist())
            degrees = map(tuple, projection.to_degrees(points[run]).tolist()) if projection else repeat(None)
            anchors += map(PixelAnchor, repeat(region.image.id), pixels, degrees)
        parts.append(anchors)
    return parts


def locate_correction(correction: Correction, inventory: Inventory) -> shapely.Geometry | None:
    """Return the current shape of `correction`, or None if an anchor cannot be located in `inventory`."""
    parts = [part for anchors in correction.anchors if (part := _project_anchors(anchors, inventory)) is not None]
    if len(parts) < len(correction.anchors):
        return None
    if correction.subject in ("crack", "line", "slab_grid"):
        return shapely.LineString(np.vstack(parts))
    return union_polygons([shapely.Polygon(part).buffer(0) for part in parts])


def _project_anchors(anchors: list[PixelAnchor], inventory: Inventory) -> Points | None:
    points = []
    for image_id, group in groupby(anchors, lambda anchor: anchor.image):
        image_anchors = list(group)
        if view := inventory.views.get(image_id):
            points.append(view.to_ground(np.array([anchor.pixel for anchor in image_anchors])))
        elif inventory.projection and image_anchors[0].degrees:
            points.append(inventory.projection.to_metres(np.array([anchor.degrees for anchor in image_anchors])))
        else:
            return None
    return np.vstack(points)
