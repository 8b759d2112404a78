"""Merges the patches and potholes of all views, and assigns them the cracks inside them and along their edges."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from pavescout.cracks.severity import estimate_severity
from pavescout.cracks.types import Crack, DistressArea
from pavescout.geometry.polygons import (
    apply_closing,
    extract_polylines,
    intersect_polygons,
    subtract_polygons,
    union_polygons,
)
from pavescout.inventory.area_membership import CRACK_MARGINS_M
from pavescout.inventory.findings import CrackIndex
from pavescout.pose.placement import AssignedObservation
from pavescout.settings import Standard
from pavescout.storage.records.findings import CrackPattern, Severity


@dataclass(frozen=True)
class _PatchParameters:
    registration_tolerance_m: float = 0.12  # between the positions of one outline in two photos
    min_patch_m2: float = 0.05
    min_pothole_diameter_m: float = 0.1  # as in D6433
    pothole_diameter_limits_m: tuple[float, float] = (0.2, 0.45)  # between D6433's size classes
    edge_margin_m: float = CRACK_MARGINS_M["patch"]  # a crack within this distance of an outline follows its edge
    min_outside_length_m: float = 0.2
    medium_crack_density_per_m: float = 0.5  # metres of open crack per square metre of patch
    high_crack_density_per_m: float = 3.0  # the minimum density of alligator cracking


_PARAMETERS = _PatchParameters()


def merge_observed_areas(assignments: list[AssignedObservation], distress: str) -> shapely.Geometry:
    """Return the ground that has `distress`, as each view observed it in its assigned region."""
    parts = []
    for observation, region in assignments:
        view = observation.georeferenced.view
        outlines = [
            view.project_polygon(area.outline) for area in observation.observation.areas if area.distress == distress
        ]
        if outlines:
            # Regions overlap by the tolerance, so that misregistration cannot split an outline at a seam or lose it.
            dilated = region.buffer(_PARAMETERS.registration_tolerance_m / 2, join_style="mitre")
            parts.append(intersect_polygons(union_polygons(outlines), dilated))
    return apply_closing(union_polygons(parts), _PARAMETERS.registration_tolerance_m / 4)


def add_patches(
    cracks: list[Crack],
    areas: list[DistressArea],
    patched: shapely.Geometry,
    potholes: shapely.Geometry,
    region: shapely.Geometry,
    standard: Standard,
) -> tuple[list[Crack], list[DistressArea]]:
    """Add the parts of `patched` and `potholes` in `region` to a section's findings.

    The standards record no other distress inside a patch: its cracks only raise its severity.
    """
    min_pothole_m2 = np.pi / 4 * _PARAMETERS.min_pothole_diameter_m**2
    holes = [
        hole
        for hole in shapely.get_parts(potholes)
        if hole.area >= min_pothole_m2 and region.contains(hole.point_on_surface())
    ]
    patches = [
        patch
        for patch in shapely.get_parts(intersect_polygons(patched, region))
        if patch.area >= _PARAMETERS.min_patch_m2
    ]
    if not (patches or holes):
        return cracks, areas
    # A pothole in a patch is the patch's damage. The patch's outline may have a hole there.
    patch_tree = shapely.STRtree([shapely.Polygon(patch.exterior) for patch in patches])
    hole_indices, failed_indices = patch_tree.query(shapely.point_on_surface(np.array(holes, object)), "within")
    is_damage = shapely.dwithin(
        np.array(holes, object)[hole_indices], np.array(patches, object)[failed_indices], _PARAMETERS.edge_margin_m
    )
    holes = [hole for index, hole in enumerate(holes) if index not in hole_indices[is_damage]]
    cracks = _assign_cracks(_assign_cracks(cracks, holes, "pothole"), patches, "patch")
    crack_index = CrackIndex([crack for crack in cracks if crack.pattern == "patch"], [])
    covered = union_polygons([*patches, *holes])
    remainders = [replace(area, shape=subtract_polygons(area.shape, covered)) for area in areas]
    return cracks, [
        *(area for area in remainders if area.shape.area >= _PARAMETERS.min_patch_m2),
        *(
            DistressArea("patch", patch, ("high",))
            if index in failed_indices[is_damage]
            else _rate_patch(patch, crack_index, standard)
            for index, patch in enumerate(patches)
        ),
        *map(_rate_pothole, holes),
    ]


def _assign_cracks(cracks: list[Crack], shapes: list[shapely.Geometry], pattern: CrackPattern) -> list[Crack]:
    """Split `cracks` at the outlines of `shapes`, and give `pattern` to the parts inside them or along their edges."""
    zone = union_polygons([shape.buffer(_PARAMETERS.edge_margin_m, quad_segs=2) for shape in shapes])
    shapely.prepare(zone)
    assigned = []
    for crack in cracks:
        if not zone.intersects(line := shapely.LineString(crack.points)):
            assigned.append(crack)
            continue
        outside = shapely.get_parts(shapely.line_merge(line - zone, directed=True))
        outside = outside[shapely.length(outside) >= _PARAMETERS.min_outside_length_m]
        inside = shapely.line_merge(line & zone, directed=True)
        assigned += [replace(crack, points=points) for points in extract_polylines(outside)]
        assigned += [replace(crack, points=points, pattern=pattern) for points in extract_polylines(inside)]
    return assigned


def _rate_patch(patch: shapely.Geometry, crack_index: CrackIndex, standard: Standard) -> DistressArea:
    """Rate `patch` by its open cracks. Ride quality and loose debris are not visible, so it may be one level worse."""
    interior = patch.buffer(-_PARAMETERS.edge_margin_m)
    cracks = [crack for crack in crack_index.clip_cracks(interior) if crack.kind == "open"]
    density_per_m = sum(crack.length_m for crack in cracks) / patch.area
    edge_cracks = crack_index.clip_cracks(patch.buffer(_PARAMETERS.edge_margin_m) - interior)
    wide_edge_m = sum(
        crack.length_m for crack in edge_cracks if estimate_severity(crack, standard) in ("medium", "high")
    )
    if density_per_m >= _PARAMETERS.high_crack_density_per_m:
        return DistressArea("patch", patch, ("medium", "high"), estimated_severity="high")
    if density_per_m >= _PARAMETERS.medium_crack_density_per_m or wide_edge_m > patch.length / 2:
        return DistressArea("patch", patch, ("medium", "high"), estimated_severity="medium")
    return DistressArea("patch", patch, ("low", "medium"), estimated_severity="low")


def _rate_pothole(hole: shapely.Geometry) -> DistressArea:
    """Apply D6433's table of diameter and depth. Depth is not visible; its middle class, 25 to 50 mm, is assumed."""
    size_class = int(np.searchsorted(_PARAMETERS.pothole_diameter_limits_m, 2 * np.sqrt(hole.area / np.pi)))
    severities: tuple[Severity, ...] = ("low", "medium", "high")
    possible = severities[1:] if size_class == 2 else severities[:2]
    return DistressArea("pothole", hole, possible, estimated_severity=severities[size_class])
