"""Explains why ground is not scored, and why a unit has no PCI from imagery."""

from collections import Counter
from collections.abc import Mapping, Sequence

import shapely

from pavescout.geometry.polygons import intersect_polygons, union_polygons
from pavescout.inventory.build import AssignedRegion, SampleUnit
from pavescout.storage.records.analysis import MAX_PCI_GSD_M

MIN_COVERAGE_FRACTION = 0.25
"""The minimum fraction of a unit that must be assessed to represent it."""
MIN_REPORTED_AREA_M2 = 0.5
"""The smallest unscored area that is reported."""

# In a smaller area, one short crack would give a very low PCI.
_MIN_SCORED_AREA_M2 = 10


class CoverageIndex:
    """A spatial index of the imagery that gives no assessment, by cause."""

    def __init__(self, regions: Sequence[AssignedRegion] = ()) -> None:
        polygons_by_cause = {
            "seen only in blurred or badly exposed photos": [
                region.polygon for region in regions if region.is_measured and region.is_degraded
            ],
            "seen too coarsely for cracks to show": [region.polygon for region in regions if not region.is_measured],
        }
        self._trees = {cause: shapely.STRtree(polygons) for cause, polygons in polygons_by_cause.items() if polygons}

    def measure_unscored_areas(self, unit: SampleUnit) -> dict[str, float]:
        """Return the square metres of `unit` outside its scorable region, by cause."""
        areas_m2 = {}
        if (unassessed_m2 := unit.outline.area - unit.assessed_region.area) >= MIN_REPORTED_AREA_M2:
            for cause, tree in self._trees.items():
                region = union_polygons(list(tree.geometries[tree.query(unit.outline)]))
                areas_m2[cause] = intersect_polygons(region, unit.outline).area
            areas_m2["not in any usable image"] = unassessed_m2 - sum(areas_m2.values())
        coarse_cause = f"seen at over {MAX_PCI_GSD_M * 1000:.0f} mm a pixel, which is too coarse for fine cracks"
        areas_m2[coarse_cause] = unit.assessed_region.area - unit.scorable_region.area
        return {cause: area_m2 for cause, area_m2 in areas_m2.items() if area_m2 >= MIN_REPORTED_AREA_M2}


def has_sufficient_coverage(region: shapely.Geometry, unit: SampleUnit) -> bool:
    return bool(region.area >= _get_required_area_m2(unit))


def describe_insufficient_coverage(unit: SampleUnit, unscored_m2: Mapping[str, float]) -> str | None:
    """Return why too little of `unit` can be scored, or None if enough can."""
    if has_sufficient_coverage(unit.scorable_region, unit):
        return None
    if not unit.outline.area:
        return "no pavement was recognised"
    if unit.outline.area < _MIN_SCORED_AREA_M2:
        return f"too small: it has {_round_down(unit.outline.area):g} m², and a PCI needs {_MIN_SCORED_AREA_M2} m²"
    if len(unscored_m2) == 1 and unit.scorable_region.area < MIN_REPORTED_AREA_M2:
        return next(iter(unscored_m2))
    shortfall = (
        f"only {_round_down(unit.scorable_region.area):g} m² of its {unit.outline.area:.0f} m² can be scored, "
        f"and a PCI needs {round(_get_required_area_m2(unit), 1):g} m²"
    )
    causes = [f"{area_m2:,.0f} m² is {cause}" for cause, area_m2 in Counter(unscored_m2).most_common()]
    return "; ".join([shortfall, *causes])


def _get_required_area_m2(unit: SampleUnit) -> float:
    return float(max(MIN_COVERAGE_FRACTION * unit.outline.area, _MIN_SCORED_AREA_M2))


def _round_down(area_m2: float) -> float:
    """Round down to a tenth, so that an area just under a limit does not read as the limit."""
    return int(area_m2 * 10 + 1e-6) / 10
