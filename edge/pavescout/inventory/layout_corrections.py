"""Applies the corrections that change a section's layout: slab grids, and ground that is not pavement."""

from dataclasses import replace

import msgspec
import numpy as np
import shapely

from pavescout.arrays import Points
from pavescout.cracks.types import DistressArea
from pavescout.geometry.polygons import EMPTY_POLYGON, extract_polylines, subtract_polygons, union_polygons
from pavescout.inventory.build import Inventory, SampleUnit, SectionInventory
from pavescout.inventory.findings import CrackIndex, to_linestrings
from pavescout.inventory.slabs.placement import place_slab_grid
from pavescout.storage.records.corrections import Correction

type LocatedCorrection = tuple[Correction, shapely.Geometry]

# A restored outline is simplified and anchored on its own, so it needs a margin to leave no sliver.
_RESTORE_MARGIN_M = 0.12


def correct_layout(inventory: Inventory, corrections: list[LocatedCorrection]) -> tuple[Inventory, shapely.Geometry]:
    """Return `inventory` with the reviewed slab grids and without the region that is not pavement, and that region."""
    grids = [(correction, line) for correction, line in corrections if correction.subject == "slab_grid"]
    pavements = [_place_reviewed_grid(pavement, grids) for pavement in inventory.sections]
    region = EMPTY_POLYGON
    for correction, shape in corrections:
        if correction.subject == "pavement" and correction.edit.verdict == "rejected":
            region = union_polygons([region, shape])
        elif correction.subject == "pavement":
            region = subtract_polygons(region, shape.buffer(_RESTORE_MARGIN_M))
    shapely.prepare(region)
    pavements = [remainder for pavement in pavements if (remainder := _subtract_from_section(pavement, region)).units]
    markings = [marking for marking in inventory.markings if not _is_mostly_inside(marking.outline, region)]
    return replace(inventory, sections=pavements, markings=markings), region


def subtract_from_areas(areas: list[DistressArea], region: shapely.Geometry) -> list[DistressArea]:
    """Return what remains of `areas` outside `region`."""
    remainders = []
    for area in areas:
        if region.intersects(area.shape):
            remainders += CrackIndex([], [area]).clip_areas(subtract_polygons(area.shape.envelope.buffer(1), region))
        else:
            remainders.append(area)
    return remainders


def subtract_from_line(line: shapely.Geometry, region: shapely.Geometry) -> list[Points]:
    return extract_polylines(shapely.line_merge(line - region, directed=True))


def _place_reviewed_grid(pavement: SectionInventory, grids: list[LocatedCorrection]) -> SectionInventory:
    for correction, line in grids:
        interior_point, corner, joint_point = shapely.get_coordinates(line)
        if pavement.surface == "concrete" and pavement.section.shape.intersects(shapely.Point(interior_point)):
            east_m, north_m = joint_point - corner
            pavement = place_slab_grid(pavement, corner, float(np.arctan2(north_m, east_m)), correction.slab_size_m)
    return pavement


def _subtract_from_section(pavement: SectionInventory, region: shapely.Geometry) -> SectionInventory:
    if not region.intersects(pavement.section.shape):
        return pavement
    cracks, lines = [], to_linestrings(pavement.cracks)
    for crack, line, is_affected in zip(pavement.cracks, lines, shapely.intersects(region, lines), strict=True):
        if is_affected:
            cracks += [replace(crack, points=points) for points in subtract_from_line(line, region)]
        else:
            cracks.append(crack)
    return replace(
        pavement,
        section=msgspec.structs.replace(pavement.section, shape=subtract_polygons(pavement.section.shape, region)),
        units=[remainder for unit in pavement.units if (remainder := _subtract_from_unit(unit, region))],
        cracks=cracks,
        areas=subtract_from_areas(pavement.areas, region),
    )


def _subtract_from_unit(unit: SampleUnit, region: shapely.Geometry) -> SampleUnit | None:
    """Return what remains of `unit` outside `region`, or None if no ground or no slab remains."""
    if not region.intersects(unit.outline):
        return unit
    outline = subtract_polygons(unit.outline, region)
    slabs = tuple(slab for slab in unit.slabs if not _is_mostly_inside(slab.outline, region))
    if not outline.area or (unit.slabs and not slabs):
        return None
    assessed, scorable = (subtract_polygons(part, region) for part in (unit.assessed_region, unit.scorable_region))
    return replace(unit, outline=outline, assessed_region=assessed, scorable_region=scorable, slabs=slabs)


def _is_mostly_inside(shape: shapely.Geometry, region: shapely.Geometry) -> bool:
    return bool(region.intersects(shape) and subtract_polygons(shape, region).area < shape.area / 2)
