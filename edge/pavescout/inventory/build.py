"""Builds the inventory as a pure function of observations, poses and the site."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count

import msgspec
import shapely

from pavescout.cracks.axis import AxisField
from pavescout.cracks.types import Crack, DistressArea
from pavescout.geometry.polygons import (
    apply_closing,
    apply_opening,
    intersect_polygons,
    subtract_polygons,
    union_polygons,
)
from pavescout.geometry.projection import LocalProjection
from pavescout.geometry.views import ImageView, PhotoView
from pavescout.inventory.sample_units import divide_into_units
from pavescout.inventory.section_findings import FindingMerger
from pavescout.inventory.slabs.grid import Slab, SlabGrid
from pavescout.inventory.slabs.units import UnitLayout, divide_into_slab_units
from pavescout.inventory.view_assignment import ViewCandidate, assign_regions_to_views
from pavescout.markings.merging.merge import merge_markings
from pavescout.pose.placement import AssignedObservation, ImageObservation
from pavescout.settings import Settings, Standard, Surface
from pavescout.storage.records.analysis import MAX_PCI_GSD_M, AnalysisTask
from pavescout.storage.records.findings import Marking
from pavescout.storage.records.images import Image
from pavescout.storage.records.pci import DEFAULT_UNIT_AREA_M2
from pavescout.storage.records.site import Section

_SEAM_TOLERANCE_M = 0.02
_MIN_FEATURE_WIDTH_M = 0.5  # narrower strips of detected pavement are removed, and narrower gaps are filled


@dataclass(frozen=True)
class AssignedRegion:
    """The ground area assigned to one analysis task."""

    image: Image
    view: ImageView
    task: AnalysisTask
    polygon: shapely.Geometry
    is_measured: bool  # False if the GSD is too coarse to detect cracks
    is_degraded: bool
    """True if blur or exposure may hide cracks. Detected cracks are reported, but the area is not assessed."""
    pavement_m2: float  # the approximate area classified as pavement in the task's whole region

    @property
    def is_coarse(self) -> bool:
        """True if the GSD resolves wide cracks but not fine ones."""
        return self.is_measured and self.view.gsd_m > MAX_PCI_GSD_M


@dataclass(frozen=True)
class SampleUnit:
    name: str
    outline: shapely.Geometry
    assessed_region: shapely.Geometry
    scorable_region: shapely.Geometry  # the part of `assessed_region` whose GSD is fine enough for a PCI
    slabs: tuple[Slab, ...] = ()  # empty on asphalt, and on concrete whose slab grid is unknown


@dataclass(frozen=True)
class SectionInventory:
    """One section with its sample units and findings."""

    section: Section  # As declared. Where its standard or surface is None, the next two fields hold the assumed value.
    standard: Standard
    surface: Surface
    units: list[SampleUnit]
    cracks: list[Crack]
    areas: list[DistressArea]
    axis: AxisField
    slab_grid: SlabGrid | None = None
    joints: list[Crack] = field(default_factory=list)  # traced lines on concrete that are not among `cracks`


@dataclass(frozen=True)
class Inventory:
    projection: LocalProjection | None  # None for unlocated images, which are arranged side by side
    views: dict[str, ImageView]  # the view of each analysed image, by image id
    regions: list[AssignedRegion]
    sections: list[SectionInventory]
    markings: list[Marking]

    @property
    def units(self) -> list[SampleUnit]:
        return [unit for pavement in self.sections for unit in pavement.units]

    @property
    def cracks(self) -> list[Crack]:
        return [crack for pavement in self.sections for crack in pavement.cracks]

    @property
    def areas(self) -> list[DistressArea]:
        return [area for pavement in self.sections for area in pavement.areas]


def build_inventory(
    observations: list[ImageObservation],
    projection: LocalProjection | None,
    sections: list[Section],
    settings: Settings,
) -> Inventory:
    """Merge `observations` into findings. `sections` are in metres; if empty, the detected pavement is used."""
    assignments = _assign_observations(observations)
    regions = [_make_assigned_region(*assignment) for assignment in assignments]
    measured = _union_measured_regions(regions)
    degraded = _union_regions([region for region in regions if region.is_degraded])
    coarse = _union_regions([region for region in regions if region.is_coarse])
    merger = FindingMerger(assignments, measured, settings.analysis.axis_deg, bool(sections))

    raw_sections = sections or _infer_sections(
        regions, measured, _merge_detected_pavement(assignments, measured), projection
    )
    pavements = []
    for section in _deduplicate_names(raw_sections):
        section = msgspec.structs.replace(
            section, standard=section.standard or settings.pci.standard, surface=section.surface or settings.pci.surface
        )
        standard = section.standard or "D5340"
        measured_part = intersect_polygons(section.shape, measured)
        surface, cracks, areas, axis, grid, joints = merger.assemble_section(section, measured_part, standard)
        layout = divide_into_slab_units(section.shape, grid, section.name) if grid else []
        if not layout:
            unit_m2 = settings.pci.unit_m2 or DEFAULT_UNIT_AREA_M2[standard]
            layout = [(outline, ()) for outline in divide_into_units(section.shape, unit_m2, projection)]
        assessed = subtract_polygons(measured_part, degraded)
        units = make_sample_units(section.name, layout, assessed, subtract_polygons(assessed, coarse))
        if projection is None and len(units) == 1:
            units = [replace(units[0], name=section.name)]
        pavements.append(SectionInventory(section, standard, surface, units, cracks, areas, axis, grid, joints))
    site = union_polygons([section.shape for section in sections]) if sections else None
    views = {observation.georeferenced.image.id: observation.georeferenced.view for observation in observations}
    return Inventory(projection, views, regions, pavements, merge_markings(assignments, site))


def make_sample_units(
    section_name: str, layout: list[UnitLayout], assessed: shapely.Geometry, scorable: shapely.Geometry
) -> list[SampleUnit]:
    """Number the units of `layout`, and give each its part of the section's `assessed` and `scorable` regions."""
    return [
        SampleUnit(
            f"{section_name}-{number:02d}",
            outline,
            intersect_polygons(outline, assessed),
            intersect_polygons(outline, scorable),
            slabs,
        )
        for number, (outline, slabs) in enumerate(layout, 1)
    ]


def build_assigned_regions(observations: list[ImageObservation]) -> list[AssignedRegion]:
    """Return the `regions` of `build_inventory`, without the cost of merging the findings."""
    return [_make_assigned_region(*assignment) for assignment in _assign_observations(observations)]


def compute_scored_region(
    regions: list[AssignedRegion], is_rejected: Callable[[AssignedRegion], bool]
) -> shapely.Geometry:
    """Return the assessed area, excluding the regions for which `is_rejected` is true."""
    excluded = [region for region in regions if region.is_degraded or is_rejected(region)]
    return subtract_polygons(_union_measured_regions(regions), _union_regions(excluded))


def _union_measured_regions(regions: list[AssignedRegion]) -> shapely.Geometry:
    polygons = [region.polygon for region in regions if region.is_measured]
    return apply_closing(union_polygons(polygons), _SEAM_TOLERANCE_M)


def _assign_observations(observations: list[ImageObservation]) -> list[AssignedObservation]:
    polygons = assign_regions_to_views([_make_view_candidate(observation) for observation in observations])
    pairs = zip(observations, polygons, strict=True)
    return [AssignedObservation(observation, polygon) for observation, polygon in pairs if not polygon.is_empty]


def _union_regions(regions: list[AssignedRegion]) -> shapely.Geometry:
    """Return the union of `regions`, buffered by the seam tolerance so that subtracting it leaves no slivers."""
    return union_polygons([region.polygon for region in regions]).buffer(_SEAM_TOLERANCE_M, join_style="mitre")


def _deduplicate_names(sections: list[Section]) -> list[Section]:
    """Append a number to repeated section names, since sample unit names are derived from them."""
    sections_by_name: dict[str, Section] = {}
    for section in sections:
        candidates = (f"{section.name} ({number})" if number > 1 else section.name for number in count(1))
        name = next(name for name in candidates if name.casefold() not in sections_by_name)
        sections_by_name[name.casefold()] = msgspec.structs.replace(section, name=name)
    return list(sections_by_name.values())


def _make_assigned_region(observation: ImageObservation, polygon: shapely.Geometry) -> AssignedRegion:
    georeferenced, analysis = observation.georeferenced, observation.observation
    image, view, is_degraded = georeferenced.image, georeferenced.view, georeferenced.is_degraded
    pavement_m2 = analysis.pavement.area * view.gsd_m**2
    return AssignedRegion(image, view, observation.task, polygon, analysis.is_assessed, is_degraded, pavement_m2)


def _merge_detected_pavement(assignments: list[AssignedObservation], imagery: shapely.Geometry) -> shapely.Geometry:
    """Return the detected pavement without narrow gaps and strips, except where the `imagery` itself is narrow."""
    parts = [
        intersect_polygons(observation.georeferenced.view.project_polygon(observation.observation.pavement), polygon)
        for observation, polygon in assignments
    ]
    radius_m = _MIN_FEATURE_WIDTH_M / 2
    pavement = apply_closing(union_polygons(parts), radius_m)
    # In an image that is barely wider than the opening, any edge of the pavement would erase all of it.
    narrow_images = [part for part in shapely.get_parts(imagery) if part.buffer(-2 * radius_m).is_empty]
    return union_polygons(
        [apply_opening(pavement, radius_m), *(intersect_polygons(pavement, part) for part in narrow_images)]
    )


def _make_view_candidate(observation: ImageObservation) -> ViewCandidate:
    view = observation.georeferenced.view
    centre = view.centre if isinstance(view, PhotoView) else None
    footprint = view.project_polygon(observation.observation.imaged_area)
    ranks = observation.georeferenced.priority_rank, observation.georeferenced.age_rank
    return ViewCandidate(footprint, view.gsd_m, centre, *ranks)


def _infer_sections(
    regions: list[AssignedRegion],
    measured_region: shapely.Geometry,
    pavement: shapely.Geometry,
    projection: LocalProjection | None,
) -> list[Section]:
    """Return one section for the detected pavement in each connected component of the imagery."""
    if projection is None:
        return [Section(region.image.name, intersect_polygons(region.polygon, pavement)) for region in regions]
    components = [intersect_polygons(component, pavement) for component in shapely.get_parts(measured_region)]
    components = sorted(filter(None, components), key=lambda component: -component.area)
    return [Section(f"Pavement {number}", component) for number, component in enumerate(components, 1)]
