"""Applies a reviewer's placement of the slab grid."""

import math
from dataclasses import replace

from pavescout.arrays import Points
from pavescout.geometry.polygons import union_polygons
from pavescout.inventory.build import SectionInventory, make_sample_units
from pavescout.inventory.slabs.grid import SlabGrid
from pavescout.inventory.slabs.joints import separate_grid_lines
from pavescout.inventory.slabs.units import divide_into_slab_units

_MAX_ADJUSTMENT_RAD = math.radians(5)


def place_slab_grid(
    pavement: SectionInventory, origin: Points, angle_rad: float, size_m: tuple[float, float] | None = None
) -> SectionInventory:
    """Return `pavement` with a slab corner at `origin` and the grid's first axis at `angle_rad`.

    If `size_m` is None, the current size is kept, and a small adjustment also keeps any uneven joint spacing.
    """
    origin, current = origin.reshape(2), pavement.slab_grid
    if size_m:
        return _apply_slab_grid(pavement, SlabGrid(origin, angle_rad, size_m, "review"))
    if current is None:
        return pavement
    turn_rad = math.remainder(angle_rad - current.angle_rad, math.pi)
    if abs(turn_rad) > _MAX_ADJUSTMENT_RAD:
        return _apply_slab_grid(pavement, SlabGrid(origin, angle_rad, current.size_m, "review"))
    moved = replace(current.move_origin_to_corner(origin), origin=origin, angle_rad=current.angle_rad + turn_rad)
    return _apply_slab_grid(pavement, replace(moved, source="review"))


def _apply_slab_grid(pavement: SectionInventory, grid: SlabGrid) -> SectionInventory:
    section = pavement.section
    if not (layout := divide_into_slab_units(section.shape, grid, section.name)):
        return pavement
    assessed = union_polygons([unit.assessed_region for unit in pavement.units])
    scorable = union_polygons([unit.scorable_region for unit in pavement.units])
    cracks, joints = separate_grid_lines([*pavement.cracks, *pavement.joints], grid, section.shape)
    units = make_sample_units(section.name, layout, assessed, scorable)
    return replace(pavement, units=units, cracks=cracks, slab_grid=grid, joints=joints)
