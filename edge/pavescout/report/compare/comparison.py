"""Co-registers two surveys and compares their findings and scores."""

from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import shapely

from pavescout.errors import PavescoutError
from pavescout.geometry.polygons import apply_closing, intersect_polygons, union_polygons
from pavescout.geometry.projection import MAX_PROJECTION_RADIUS_M, LocalProjection
from pavescout.inventory.build import Inventory, SampleUnit, SectionInventory
from pavescout.inventory.corrections import CorrectedInventory, apply_corrections
from pavescout.inventory.derive import derive_inventories
from pavescout.inventory.findings import CrackIndex, sum_crack_lengths
from pavescout.pci.assessment import ScoringRules, load_scoring_rules, score_region
from pavescout.pci.coverage import has_sufficient_coverage
from pavescout.pci.imagery import PciEstimate
from pavescout.pose.image_layout import load_image_layout
from pavescout.progress import console, make_progress_bar
from pavescout.report.compare.changes import ChangedCrack, SurveyEpoch, detect_crack_changes
from pavescout.report.compare.coregistration import MAX_SURVEY_OFFSET_M, Coregistration, coregister_surveys
from pavescout.report.compare.marking_changes import ChangedMarking, detect_marking_changes
from pavescout.report.compare.warp import SurveyWarp
from pavescout.report.metadata import compute_median_gsd_mm, get_flight_date
from pavescout.report.mosaic import Mosaic
from pavescout.storage.review import ReviewRepository
from pavescout.storage.survey import Survey

_EDGE_MARGIN_M = 0.1  # excludes the boundary, where one survey's cracks end before the other's
_MAX_GSD_RATIO = 1.2


class UnitChange(NamedTuple):
    pavement: SectionInventory
    unit: SampleUnit
    compared_m2: float
    scores: tuple[PciEstimate, PciEstimate] | None  # the old and new estimates, from imagery of the same area


@dataclass(frozen=True)
class SurveyComparison:
    inventory: Inventory  # the later survey's inventory, whose projection and sample units are used throughout
    dates: tuple[date | None, date | None]
    epochs: tuple[SurveyEpoch, SurveyEpoch]
    registration: Coregistration | None
    common_area: shapely.Geometry
    lengths_m: tuple[float, float]
    cracks: list[ChangedCrack]
    markings: list[ChangedMarking]
    units: list[UnitChange]
    warnings: list[str]


def compare_surveys(old: Survey, new: Survey, trust_positions: bool) -> SurveyComparison:
    old_corrected, old_projection, old_date = _load_corrected_inventory(old)
    new_corrected, new_projection, new_date = _load_corrected_inventory(new)
    earlier, later = old_corrected.inventory, new_corrected.inventory
    no_overlap_error = PavescoutError(f"{old.directory} and {new.directory} have no assessed ground in common.")
    if old_projection.compute_distance_m(*new_projection.origin) > 2 * MAX_PROJECTION_RADIUS_M:
        raise no_overlap_error

    def build_old_mosaic(warp: SurveyWarp) -> Mosaic:
        return Mosaic(warp.transform_regions(earlier.regions), old.load_preview)

    warp, registration = SurveyWarp(old_projection, new_projection), None
    mosaic = Mosaic(later.regions, new.load_preview)
    old_polygons = build_old_mosaic(warp).spatial_index.geometries
    if not mosaic.spatial_index.query(old_polygons, "dwithin", MAX_SURVEY_OFFSET_M).size:
        raise no_overlap_error
    with make_progress_bar() as progress:
        if not trust_positions:
            if not (registration := coregister_surveys(warp, build_old_mosaic, mosaic, progress)):
                raise PavescoutError(
                    "The surveys' imagery does not match. If the pavement was resurfaced, and both "
                    "are placed to 5 cm or better, give --trust-positions. If they may be over "
                    f"{MAX_SURVEY_OFFSET_M:.0f} m apart, `pavescout refine` both against one reference."
                )
            warp = registration.warp
        assessed, scorable = map(warp.transform_polygon, _merge_unit_regions(earlier))
        old_epoch = SurveyEpoch(*warp.transform_findings(earlier), assessed, scorable, build_old_mosaic(warp))
        new_epoch = SurveyEpoch(later.cracks, later.areas, later.markings, *_merge_unit_regions(later), mosaic)
        common_area = intersect_polygons(old_epoch.assessed_region, new_epoch.assessed_region)
        if not (interior := common_area.buffer(-_EDGE_MARGIN_M, join_style="mitre")):
            raise no_overlap_error
    with console.status("Checking each change against the imagery"):
        cracks = list(detect_crack_changes(old_epoch, new_epoch, interior))
        markings = list(detect_marking_changes(old_epoch, new_epoch, common_area))
    crack_indices = CrackIndex(old_epoch.cracks, old_epoch.areas), CrackIndex(new_epoch.cracks, new_epoch.areas)
    old_length_m, new_length_m = (
        sum(sum_crack_lengths(index.clip_cracks(interior)).values()) for index in crack_indices
    )
    warnings = _collect_comparability_warnings((old, new), (old_corrected, new_corrected))
    if old_date and new_date and old_date > new_date:
        warnings.append("The first survey is the later one, so every change is back to front.")
    return SurveyComparison(
        later,
        (old_date, new_date),
        (old_epoch, new_epoch),
        registration,
        common_area,
        (old_length_m, new_length_m),
        cracks,
        markings,
        _compare_units(later, old_epoch.scorable_region, crack_indices, load_scoring_rules(new)),
        warnings,
    )


def _load_corrected_inventory(survey: Survey) -> tuple[CorrectedInventory, LocalProjection, date | None]:
    layout = load_image_layout(survey)
    for inventory in derive_inventories(survey, layout):
        if inventory.projection and inventory.regions:
            corrected = apply_corrections(inventory, ReviewRepository(survey.db).load_corrections())
            return corrected, inventory.projection, get_flight_date(layout.images)
    raise PavescoutError(f"{survey.directory} has no analysed images with a position to compare.")


def _merge_unit_regions(inventory: Inventory) -> tuple[shapely.Geometry, shapely.Geometry]:
    """Return the assessed and scorable regions of all units, with the seams between units closed."""
    assessed = apply_closing(union_polygons([unit.assessed_region for unit in inventory.units]), 0.01)
    return assessed, apply_closing(union_polygons([unit.scorable_region for unit in inventory.units]), 0.01)


def _compare_units(
    inventory: Inventory,
    old_scorable_region: shapely.Geometry,
    crack_indices: tuple[CrackIndex, CrackIndex],
    rules: ScoringRules,
) -> list[UnitChange]:
    units = []
    for pavement in inventory.sections:
        for unit in pavement.units:
            region, scores = intersect_polygons(unit.scorable_region, old_scorable_region), None
            if pavement.surface == "asphalt" and has_sufficient_coverage(region, unit):
                before, after = (score_region(index, region, pavement, rules) for index in crack_indices)
                scores = before, after
            units.append(UnitChange(pavement, unit, region.area, scores))
    return units


def _collect_comparability_warnings(
    surveys: tuple[Survey, Survey], corrected_inventories: tuple[CorrectedInventory, CorrectedInventory]
) -> list[str]:
    manifests, warnings = [survey.load_model_manifests() for survey in surveys], []
    for task in sorted({model.task for models in manifests for model in models}):
        old, new = (
            ", ".join(sorted(f"{model.name} {model.sha256[:8]}" for model in models if model.task == task))
            for models in manifests
        )
        if old != new:
            warnings.append(
                f"The {task.replace('_', ' ')} model changed, from {old or 'none'} to "
                f"{new or 'none'}, which may look like change. Bring both to one model with "
                "`pavescout report DIR` and --model or --settings."
            )
    old_wear, new_wear = ({config.wear for config in survey.load_analysis_configs()} for survey in surveys)
    if old_wear != new_wear:
        warnings.append("The [wear] settings changed, which may look like a change of wear.")
    old_mm, new_mm = (compute_median_gsd_mm([corrected.inventory]) or 1 for corrected in corrected_inventories)
    if max(old_mm / new_mm, new_mm / old_mm) > _MAX_GSD_RATIO:
        warnings.append(
            f"The resolution changed, from {old_mm:.1f} to {new_mm:.1f} mm a pixel. Fine cracks "
            "that only the finer survey shows may look like change."
        )
    if bool(corrected_inventories[0].decisions) != bool(corrected_inventories[1].decisions):
        warnings.append("Only one survey was reviewed, and its corrections move its PCI.")
    return warnings
