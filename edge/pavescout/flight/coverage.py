"""The area covered by acceptable photos, compared with the target area."""

import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.geometry.polygons import EMPTY_POLYGON, apply_opening, subtract_polygons, union_polygons
from pavescout.geometry.views import ImageView

_SIMPLIFY_TOLERANCE_M = 0.05
_SITE_SLIVER_M, _EDGE_SLIVER_M = 0.1, 0.8
_MIN_HEADING_COSINE = np.cos(np.radians(12))


class Coverage:
    """The target area is `site`, or if that is None, the area that the flight attempted to photograph."""

    def __init__(self, site: shapely.Geometry | None) -> None:
        self._site = site
        self.covered_area: shapely.Geometry = EMPTY_POLYGON
        self.pending_area: shapely.Geometry = EMPTY_POLYGON
        """The area in usable photos that await processing. It is neither covered nor a gap."""
        self._attempted_area: shapely.Geometry = EMPTY_POLYGON
        self._previous_shot: tuple[int | None, ImageView, Array] | None = None

    def add_shots(self, shots: list[tuple[ImageView, bool, int | None]]) -> None:
        """Add `shots`, each (view, is acceptable, flight ID), in capture order."""
        footprints = [self._extend_footprint_along_strip(view, flight_id) for view, _, flight_id in shots]
        self._attempted_area = _merge_footprints(self._attempted_area, footprints)
        self.add_covered_views([view for view, is_acceptable, _ in shots if is_acceptable])

    def add_covered_views(self, views: list[ImageView]) -> None:
        self.covered_area = _merge_footprints(self.covered_area, [view.footprint for view in views])

    def add_pending(self, views: list[ImageView]) -> None:
        self.pending_area = _merge_footprints(self.pending_area, [view.footprint for view in views])

    def add_missed_shots(self, views: list[ImageView]) -> None:
        """Add the `views` of triggers that produced no photo to the attempted area."""
        self._attempted_area = _merge_footprints(self._attempted_area, [view.footprint for view in views])

    @property
    def target_area(self) -> shapely.Geometry:
        return self._attempted_area if self._site is None else self._site

    @property
    def has_site(self) -> bool:
        return self._site is not None

    def compute_gaps(self) -> shapely.Geometry:
        sliver_m = _EDGE_SLIVER_M if self._site is None else _SITE_SLIVER_M
        uncovered_area = subtract_polygons(self.target_area, self.covered_area)
        return apply_opening(subtract_polygons(uncovered_area, self.pending_area), sliver_m)

    def compute_percent(self) -> float | None:
        """Return the covered percentage of the site, rounded down to 0.1, or None with no site."""
        if self._site is None:
            return None
        gaps = apply_opening(subtract_polygons(self._site, self.covered_area), _SITE_SLIVER_M)
        return int(self.compute_covered_fraction(gaps) * 1000 + 1e-6) / 10

    def compute_covered_fraction(self, gaps: shapely.Geometry) -> float:
        return float(1 - gaps.area / self.target_area.area) if self.target_area.area else 0.0

    def _extend_footprint_along_strip(self, view: ImageView, flight_id: int | None) -> shapely.Geometry:
        """Return the footprint of `view`, extended over any gap since the previous shot on the same strip."""
        footprint, heading = view.footprint, np.zeros(2)
        if self._previous_shot and self._previous_shot[0] == flight_id:
            _, previous_view, previous_heading = self._previous_shot
            displacement = view.centre - previous_view.centre
            heading = displacement / (np.hypot(*displacement) + 1e-9)
            # A re-fly plan skips along a strip deliberately, but only over an area that is already covered.
            if heading @ previous_heading > _MIN_HEADING_COSINE and not footprint.intersects(previous_view.footprint):
                footprint = shapely.GeometryCollection([footprint, previous_view.footprint]).convex_hull
        self._previous_shot = (flight_id, view, heading)
        return footprint


def _merge_footprints(area: shapely.Geometry, footprints: list[shapely.Geometry]) -> shapely.Geometry:
    return union_polygons([area, *shapely.simplify(footprints, _SIMPLIFY_TOLERANCE_M)]) if footprints else area
