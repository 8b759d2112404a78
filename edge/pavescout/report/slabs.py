"""The features of `slabs.geojson`."""

from typing import Any

import shapely

from pavescout.inventory.build import SectionInventory
from pavescout.inventory.findings import CrackIndex
from pavescout.pci.concrete import is_slab_assessed, rate_slab
from pavescout.storage.records.pci import ChartSet


def build_slab_rows(
    pavement: SectionInventory, charts: ChartSet, count_sealed: bool
) -> list[tuple[shapely.Geometry, dict[str, Any]]]:
    """Return the outline, in metres, and the properties of each slab of `pavement`."""
    slabs = [(unit, slab) for unit in pavement.units for slab in unit.slabs]
    if not slabs:
        return []
    crack_index, rows = CrackIndex(pavement.cracks, pavement.areas), []
    for unit, slab in slabs:
        distresses = rate_slab(slab, crack_index, pavement.standard, charts, count_sealed)
        properties = {
            "slab": slab.name,
            "unit": unit.name,
            "section": pavement.section.name,
            "area_m2": round(slab.outline.area, 2),
            "is_rated": is_slab_assessed(slab, unit.scorable_region),
            "distresses": [distress.name for distress in distresses],
            "severities": [distress.severity_cases[0] for distress in distresses],
        }
        rows.append((slab.outline, properties))
    return rows
