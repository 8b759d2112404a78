"""Scores each sample unit and section from the inventory and any field inspections."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
import shapely

from pavescout.geometry.polygons import EMPTY_POLYGON, repair_polygon
from pavescout.geometry.projection import LocalProjection
from pavescout.inventory.build import AssignedRegion, Inventory, SampleUnit, SectionInventory
from pavescout.inventory.corrections import CorrectedInventory, apply_corrections
from pavescout.inventory.derive import derive_inventories
from pavescout.inventory.findings import CrackIndex, Finding, sum_crack_lengths
from pavescout.pci.calculation import calculate_pci
from pavescout.pci.charts import get_chart_set
from pavescout.pci.coverage import CoverageIndex, describe_insufficient_coverage
from pavescout.pci.imagery import PciEstimate
from pavescout.pci.quantities import ImageryDistresses, quantify_distresses
from pavescout.pci.scores import SectionScore, UnitScore
from pavescout.pose.image_layout import ImageLayout
from pavescout.storage.records.corrections import Correction
from pavescout.storage.records.pci import ChartLibrary, ChartSet, Distress, Inspection
from pavescout.storage.review import ReviewRepository
from pavescout.storage.survey import Survey

# Between a unit's stored and current outlines. Refinement moves detected pavement by 1 to 2 m.
_MIN_INSPECTION_IOU = 0.7


@dataclass(frozen=True)
class ScoringRules:
    count_sealed: bool = True
    custom_charts: ChartLibrary = field(default_factory=dict)
    inspections: list[Inspection] = field(default_factory=list)


def compute_persistent_outline(unit: SampleUnit, projection: LocalProjection | None) -> shapely.Geometry:
    """Return the outline in degrees or, if unlocated, relative to its bounds, since new images shift the layout."""
    transform = projection.to_degrees if projection else lambda points: points - unit.outline.bounds[:2]
    return repair_polygon(shapely.transform(unit.outline, transform))


def score_section(
    pavement: SectionInventory,
    rules: ScoringRules,
    projection: LocalProjection | None = None,
    regions: Sequence[AssignedRegion] = (),
    excluded_region: shapely.Geometry = EMPTY_POLYGON,
) -> SectionScore:
    crack_index, coverage_index = CrackIndex(pavement.cracks, pavement.areas), CoverageIndex(regions)
    charts = get_chart_set(pavement.standard, pavement.surface, rules.custom_charts)

    def score_unit(unit: SampleUnit, inspection: Inspection | None) -> UnitScore:
        unscored_m2 = coverage_index.measure_unscored_areas(unit)
        reason, imagery_estimate = describe_insufficient_coverage(unit, unscored_m2), None
        if not reason:
            imagery = quantify_distresses(crack_index, unit.scorable_region, pavement, charts, rules.count_sealed)
            reason = None if imagery.size else _describe_unrated_concrete(unit)
        if reason:
            imagery = ImageryDistresses(inspection.size if inspection else 0, ([], [], []))
        else:
            imagery_estimate = estimate_pci(imagery, charts)
        estimate = estimate_pci(imagery, charts, inspection) if inspection else imagery_estimate
        linear_cracks = [crack for crack in crack_index.clip_cracks(unit.outline) if crack.pattern == "linear"]
        areas_m2: dict[str, float] = defaultdict(float)
        for area in crack_index.clip_areas(unit.outline):
            areas_m2[area.distress] += area.shape.area
        lengths = sum_crack_lengths(linear_cracks)
        return UnitScore(unit, lengths, dict(areas_m2), unscored_m2, inspection, imagery_estimate, estimate, reason)

    inspections = _match_inspections(pavement, rules, projection, excluded_region)
    return SectionScore(pavement, list(map(score_unit, pavement.units, inspections)), rules.custom_charts)


def score_region(
    crack_index: CrackIndex, region: shapely.Geometry, pavement: SectionInventory, rules: ScoringRules
) -> PciEstimate:
    """Estimate the PCI of `region` from imagery alone."""
    charts = get_chart_set(pavement.standard, pavement.surface, rules.custom_charts)
    return estimate_pci(quantify_distresses(crack_index, region, pavement, charts, rules.count_sealed), charts)


def estimate_pci(imagery: ImageryDistresses, charts: ChartSet, inspection: Inspection | None = None) -> PciEstimate:
    """Score `imagery`. Each distress of `inspection` replaces it at all severities, scaled to `imagery.size`."""
    walked = inspection and [
        msgspec.structs.replace(distress, quantity=distress.quantity * imagery.size / inspection.size)
        for distress in inspection.distresses
    ]
    calculations = [
        calculate_pci(replace_distresses(distresses, walked or []), imagery.size, charts)
        for distresses in imagery.cases
    ]
    pcis = [calculation.pci for calculation in calculations]
    return PciEstimate(calculations[0], min(pcis), max(pcis))


def replace_distresses(detected: Sequence[Distress], walked: Sequence[Distress]) -> list[Distress]:
    """Return `walked`, and those of `detected` that it does not name."""
    walked_names = {distress.name for distress in walked}
    return [*walked, *(distress for distress in detected if distress.name not in walked_names)]


def _describe_unrated_concrete(unit: SampleUnit) -> str:
    if unit.slabs:
        return "none of its slabs is half covered by imagery that can be scored"
    return "no slab grid was found: give slab_size in the site file, or place the grid in review"


def _match_inspections(
    pavement: SectionInventory,
    rules: ScoringRules,
    projection: LocalProjection | None,
    excluded_region: shapely.Geometry,
) -> list[Inspection | None]:
    """Return each unit's inspection, matched by outline because a new site file or more photos may rename units."""
    candidates = [
        inspection
        for inspection in rules.inspections
        if (inspection.standard, inspection.surface) == (pavement.standard, pavement.surface)
    ]
    outline_tree = shapely.STRtree([shapely.from_wkt(inspection.outline_wkt) for inspection in candidates])
    excluded = repair_polygon(shapely.transform(excluded_region, projection.to_degrees)) if projection else None

    def find_inspection(unit: SampleUnit) -> Inspection | None:
        outline = compute_persistent_outline(unit, projection)
        for index in outline_tree.query(outline):
            stored_outline = outline_tree.geometries[index]
            if excluded:
                stored_outline -= excluded
            is_match = (stored_outline & outline).area > _MIN_INSPECTION_IOU * (stored_outline | outline).area
            if is_match and (projection or candidates[index].unit == unit.name):
                return candidates[int(index)]
        return None

    return [find_inspection(unit) if candidates else None for unit in pavement.units]


@dataclass(frozen=True)
class Assessment(CorrectedInventory):
    sections: list[SectionScore]

    @property
    def units(self) -> list[UnitScore]:
        return [unit for section in self.sections for unit in section.units]

    @property
    def findings(self) -> list[Finding]:
        return [*self.inventory.cracks, *self.inventory.areas, *self.inventory.markings]


def load_scoring_rules(survey: Survey) -> ScoringRules:
    repository = ReviewRepository(survey.db)
    return ScoringRules(
        survey.load_settings().pci.count_sealed, repository.load_custom_charts(), repository.load_inspections()
    )


def assess_inventory(inventory: Inventory, corrections: list[Correction], rules: ScoringRules) -> Assessment:
    corrected = apply_corrections(inventory, corrections)
    sections = [
        score_section(pavement, rules, inventory.projection, inventory.regions, corrected.excluded_region)
        for pavement in corrected.inventory.sections
    ]
    return Assessment(corrected.inventory, corrected.decisions, sections, excluded_region=corrected.excluded_region)


def assess_survey(survey: Survey, layout: ImageLayout) -> list[Assessment]:
    corrections, rules = ReviewRepository(survey.db).load_corrections(), load_scoring_rules(survey)
    return [assess_inventory(inventory, corrections, rules) for inventory in derive_inventories(survey, layout)]
