"""Quantifies the distresses that the imagery shows in a region of asphalt or concrete."""

from itertools import compress
from typing import NamedTuple

import shapely

from pavescout.inventory.build import SectionInventory
from pavescout.inventory.findings import CrackIndex
from pavescout.pci.concrete import is_slab_assessed, rate_slab
from pavescout.pci.imagery import DistressQuantity, quantify_findings, to_distress_cases
from pavescout.storage.records.pci import ChartSet, Distress

# A curve's first point deducts several PCI points, too many for the tip of a neighbouring unit's crack.
_MIN_DISTRESS_QUANTITY = 0.1
_MIN_OVERLAP_M = 0.001  # shapes that are this close share an edge


class ImageryDistresses(NamedTuple):
    size: float  # square metres of asphalt, or the number of rated slabs
    cases: tuple[list[Distress], list[Distress], list[Distress]]  # at the likeliest, lowest and highest severities


def quantify_distresses(
    crack_index: CrackIndex, region: shapely.Geometry, pavement: SectionInventory, charts: ChartSet, count_sealed: bool
) -> ImageryDistresses:
    if pavement.surface == "concrete":
        interior = region.buffer(-_MIN_OVERLAP_M)
        shapely.prepare(interior)
        units = compress(pavement.units, shapely.intersects(interior, [unit.outline for unit in pavement.units]))
        slabs = [slab for unit in units for slab in unit.slabs if is_slab_assessed(slab, region)]
        quantities = [
            DistressQuantity(name, 1, severity_cases)
            for slab in slabs
            for name, severity_cases in rate_slab(slab, crack_index, pavement.standard, charts, count_sealed)
        ]
        return ImageryDistresses(len(slabs), to_distress_cases(quantities))
    cracks = [
        crack
        for crack in crack_index.clip_cracks(region)
        if (count_sealed or crack.kind == "open") and crack.length_m >= _MIN_DISTRESS_QUANTITY
    ]
    areas = [
        area
        for area in crack_index.clip_areas(region)
        if area.distress == "pothole"
        or (area.centreline.length if area.centreline else area.shape.area) >= _MIN_DISTRESS_QUANTITY
        or not region.boundary.dwithin(area.shape, _MIN_OVERLAP_M)  # small, but not a fragment
    ]
    return ImageryDistresses(
        region.area, to_distress_cases(quantify_findings(cracks, areas, pavement.standard, charts))
    )
