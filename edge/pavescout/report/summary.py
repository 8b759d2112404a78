"""A survey's headline figures, and the warnings that qualify them."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from pavescout.geometry.polygons import intersect_polygons, union_polygons
from pavescout.inventory.build import AssignedRegion, Inventory
from pavescout.inventory.findings import CrackLengths
from pavescout.pci.assessment import Assessment, ScoringRules
from pavescout.pci.coverage import MIN_REPORTED_AREA_M2
from pavescout.pci.network import SectionGroup
from pavescout.pci.scores import SectionScore
from pavescout.pose.image_layout import ImageLayout
from pavescout.report.site_check import get_site_mismatch_warning
from pavescout.report.totals import SurveyTotals, sum_unit_totals
from pavescout.report.work_policy import list_policy_warnings
from pavescout.settings import PciSettings, Settings
from pavescout.storage.records.analysis import MAX_PCI_GSD_M
from pavescout.storage.records.images import ImageStatus


@dataclass(frozen=True)
class SurveySummary:
    images: int
    done: int
    totals: SurveyTotals
    unscored_m2: dict[str, float]  # the ground that no PCI from imagery rests on, by cause, largest first
    markings: int
    sections: list[SectionScore]
    excluded_images: list[tuple[str, list[str]]]  # (reason, image names) for the images that were not measured
    warnings: list[str]
    verdict: str | None = None

    @property
    def assessed_m2(self) -> float:
        return self.totals.assessed_m2

    @property
    def lengths_m(self) -> CrackLengths:
        return self.totals.lengths_m

    @property
    def network(self) -> SectionGroup:
        return SectionGroup("Network", self.sections)


def summarise_survey(
    layout: ImageLayout, assessments: list[Assessment], settings: Settings, rules: ScoringRules
) -> SurveySummary:
    images = sorted(layout.images, key=lambda image: image.name)
    inventories = [assessment.inventory for assessment in assessments]
    excluded_images: dict[str, list[str]] = {}
    for image in images:
        if image.status is not ImageStatus.DONE:
            reason = image.reason or "not analysed yet; run `pavescout report` where its photo is, or sync again"
            excluded_images.setdefault(reason, []).append(image.name)
    warnings = [warning for inventory in inventories for warning in _collect_inventory_warnings(inventory, layout)]
    warnings += _collect_pci_warnings(assessments, settings.pci, rules)
    warnings += list_policy_warnings(settings.report, rules.custom_charts)
    return SurveySummary(
        images=len(images),
        done=sum(image.status is ImageStatus.DONE for image in images),
        totals=sum_unit_totals([unit for assessment in assessments for unit in assessment.units]),
        unscored_m2=_sum_unscored_areas(assessments, bool(layout.site_sections)),
        markings=sum(len(inventory.markings) for inventory in inventories),
        sections=[section for assessment in assessments for section in assessment.sections],
        excluded_images=sorted(excluded_images.items(), key=lambda group: -len(group[1])),
        warnings=warnings,
    )


def _sum_unscored_areas(assessments: list[Assessment], has_site: bool) -> dict[str, float]:
    areas_m2: dict[str, float] = defaultdict(float)
    for assessment in assessments:
        inventory, excluded_m2 = assessment.inventory, assessment.excluded_region.area
        for unit in assessment.units:
            for cause, area_m2 in unit.unscored_m2.items():
                areas_m2[cause] += area_m2
        areas_m2["marked as not pavement in review"] += excluded_m2
        if not (has_site and inventory.projection):
            measured_m2 = sum(region.polygon.area for region in inventory.regions if region.is_measured)
            pavement_m2 = sum(unit.outline.area for unit in inventory.units) + excluded_m2
            areas_m2["not recognised as pavement"] += measured_m2 - pavement_m2
    return {cause: area_m2 for cause, area_m2 in Counter(areas_m2).most_common() if area_m2 > MIN_REPORTED_AREA_M2}


def _collect_pci_warnings(assessments: list[Assessment], settings: PciSettings, rules: ScoringRules) -> list[str]:
    sections = [section for assessment in assessments for section in assessment.sections]
    scored_sections = [score.pavement.section for score in sections if any(unit.estimate for unit in score.units)]
    warnings = []
    if settings.standard is None and any(section.standard is None for section in scored_sections):
        warnings.append("The PCI assumes an airfield (ASTM D5340). For a road, give --standard D6433.")
    if settings.surface is None and any(section.surface is None for section in scored_sections):
        warnings.append("The PCI assumes asphalt. It does not hold for concrete: give --surface.")
    used_inspections = [unit.inspection for section in sections for unit in section.units]
    if unused_unit_names := [inspection.unit for inspection in rules.inspections if inspection not in used_inspections]:
        warnings.append(
            f"The field inspection of {', '.join(unused_unit_names)} is not counted, since no sample unit "
            "now has the same ground, standard and surface. Give --distresses again, with this "
            "report's names."
        )
    if scored_sections and not rules.count_sealed:
        warnings.append("The PCI leaves out sealed cracks, which the standards count as Low.")
    return warnings


def _collect_inventory_warnings(inventory: Inventory, layout: ImageLayout) -> list[str]:
    if inventory.projection and (site_warning := get_site_mismatch_warning(layout, inventory.projection)):
        return [site_warning]
    warnings = []
    regions, images = inventory.regions, layout.images
    has_site = bool(layout.site_sections and inventory.projection)
    site = union_polygons([entry.section.shape for entry in inventory.sections]) if has_site else None

    def compute_area_m2(subset: list[AssignedRegion]) -> float:
        """Return the area of `subset` inside the site, or the whole area if there is no site."""
        polygons = (region.polygon if site is None else intersect_polygons(region.polygon, site) for region in subset)
        return float(sum(polygon.area for polygon in polygons))

    unmeasured_regions = [region for region in regions if not region.is_measured]
    if (area_m2 := compute_area_m2(unmeasured_regions)) > MIN_REPORTED_AREA_M2:
        gsd_mm = min(region.view.gsd_m for region in unmeasured_regions) * 1000
        warnings.append(
            f"{area_m2:,.0f} m² is not assessed: at {gsd_mm:.0f} mm a pixel or more, cracks do not show. Fly lower."
        )
    if compute_area_m2([region for region in regions if region.is_coarse]) > MIN_REPORTED_AREA_M2:
        warnings.append(
            f"Some ground was seen at over {MAX_PCI_GSD_M * 1000:.0f} mm a pixel, where fine "
            "cracks do not show. Its lengths are too low, and it has no PCI."
        )
    degraded_regions = [region for region in regions if region.is_degraded]
    if (area_m2 := compute_area_m2(degraded_regions)) > MIN_REPORTED_AREA_M2:
        name = max(degraded_regions, key=lambda region: compute_area_m2([region])).image.name
        warnings.append(
            f"{area_m2:,.0f} m² is not assessed: only blurred or badly exposed photos show it, such as {name}."
        )
    has_pavement = any(unit.outline.area for unit in inventory.units)
    if not has_pavement and any(region.is_measured for region in regions):
        warnings.append("No pavement was recognised. Outline it in a file, and give that as --site.")
    if inventory.projection is None:
        if len(regions) > 1:
            warnings.append("Images with no position are each counted whole, overlap included.")
        return warnings

    if not regions and any(image.status is ImageStatus.DONE for image in images):
        warnings.append(
            "The imagery shows nothing where the site file lies. Check both, and their CRS."
            if layout.site_sections
            else "The orthophoto is empty: every pixel is nodata. Export it again."
        )
    pose_source_counts = Counter(image.pose.source for image in images if image.pose)
    if pose_source_counts["clock"]:
        warnings.append(
            f"{pose_source_counts['clock']} photos were timed by the camera's clock, with no trigger to check "
            "it. If it is off, so are they, by the distance flown meanwhile: set clock_offset_s."
        )
    if pose_source_counts["arrival"]:
        warnings.append(
            f"{pose_source_counts['arrival']} photos were timed by their arrival, with no trigger. They lie "
            "as far ahead as the aircraft flew while each was delivered, beyond delivery_s."
        )
    return warnings
