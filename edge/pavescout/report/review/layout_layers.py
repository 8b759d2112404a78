"""The map layers that only the review page has: excluded ground and slab grids."""

import numpy as np
import shapely

from pavescout.inventory.build import SectionInventory
from pavescout.inventory.corrections import CorrectedInventory
from pavescout.report.page_data import JsonObject, pack_features


def build_layout_layers(corrected: CorrectedInventory) -> JsonObject:
    excluded = np.array([part for part in shapely.get_parts(corrected.excluded_region) if part], object)
    concrete = [pavement for pavement in corrected.inventory.sections if pavement.surface == "concrete"]
    grid_rows = [{"name": pavement.section.name, "grid": _serialise_grid(pavement)} for pavement in concrete]
    slab_outlines = np.array([slab.outline for unit in corrected.inventory.units for slab in unit.slabs], object)
    return {
        "excluded": pack_features(excluded, [{"area_m2": part.area} for part in excluded]),
        "grids": pack_features(np.array([pavement.section.shape for pavement in concrete], object), grid_rows),
        "slabOutlines": pack_features(slab_outlines, [{} for _ in slab_outlines]),
    }


def _serialise_grid(pavement: SectionInventory) -> JsonObject | None:
    """Return the angle and slab size of the section's grid, and its corners by row and column."""
    if not (grid := pavement.slab_grid):
        return None
    outline = grid.to_grid(shapely.get_coordinates(pavement.section.shape))
    lattice = np.stack(np.meshgrid(grid.compute_offsets(0, outline), grid.compute_offsets(1, outline)), axis=-1)
    corners = grid.to_ground(lattice.reshape(-1, 2)).reshape(lattice.shape).round(3)
    return {"corners": corners.tolist(), "angleRad": float(grid.angle_rad), "sizeM": list(map(float, grid.size_m))}
