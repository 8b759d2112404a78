"""Validates the review page's requests, and converts them to corrections."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
import numpy as np
import shapely

from pavescout.cracks.types import Crack, DistressArea
from pavescout.errors import PavescoutError
from pavescout.geometry.polygons import intersect_polygons, union_polygons
from pavescout.inventory.anchors import compute_anchors
from pavescout.inventory.area_membership import find_cracks_of_areas
from pavescout.inventory.build import Inventory, SectionInventory
from pavescout.inventory.corrections import CorrectedInventory, get_crack_attributes
from pavescout.inventory.findings import Finding, get_finding_shape
from pavescout.inventory.slabs.grid import make_rotation
from pavescout.inventory.slabs.placement import place_slab_grid
from pavescout.report.layers import FindingIdRegistry
from pavescout.report.review.distress_options import (
    DistressOption,
    DrawnGeometry,
    format_chart_set_name,
    list_distress_options,
)
from pavescout.storage.records.corrections import AreaAttributes, Correction, FindingEdit
from pavescout.storage.records.pci import ChartLibrary

_MAX_DISTANCE_FROM_IMAGERY_M = 2
_POINT_RADIUS_M = 0.15  # of the disc that stands for a counted distress
_GRID_BASELINE_OFFSETS_M = np.arange(-100, 100) + 0.5  # the candidates for a slab grid's second anchor
_MIN_POINT_COUNTS: dict[DrawnGeometry, int] = {"point": 1, "line": 2, "polygon": 3}

_Point = tuple[float, float]
_SlabSide = Annotated[float, msgspec.Meta(ge=1, le=50)]


class SlabGridRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="camel"):
    section: str
    origin: _Point
    angle_rad: float
    size_m: tuple[_SlabSide, _SlabSide] | None = None  # None keeps the current joint spacing


class ReviewRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One undo step from the page or, if `edit` is None, an undo."""

    revision: int
    edit: FindingEdit | None = None
    finding: str | list[str] | None = None  # the ids of the findings to edit
    map: Annotated[int, msgspec.Meta(ge=0)] = 0
    points: Annotated[list[_Point], msgspec.Meta(max_length=20_000)] = []  # of a drawing
    subject: Literal["finding", "pavement"] = "finding"
    with_cracks: bool = False  # extends the verdict on an area to its cracks
    slab_grid: SlabGridRequest | None = None


def build_finding_correction(finding: Finding, edit: FindingEdit, inventory: Inventory) -> Correction:
    anchors = compute_anchors(get_finding_shape(finding), inventory)
    if isinstance(finding, Crack):
        return Correction("crack", edit, anchors, get_crack_attributes(finding))
    if isinstance(finding, DistressArea):
        return Correction("area", edit, anchors, area=AreaAttributes(finding.distress, finding.severities))
    return Correction("marking", edit, anchors)


@dataclass(frozen=True)
class CorrectionBuilder:
    """Builds corrections against the state of one map."""

    corrected: CorrectedInventory
    finding_ids: FindingIdRegistry
    custom_charts: ChartLibrary

    @property
    def inventory(self) -> Inventory:
        return self.corrected.inventory

    def build_corrections(self, request: ReviewRequest, edit: FindingEdit) -> list[Correction]:
        if request.slab_grid:
            return [self._build_grid_correction(request.slab_grid)]
        if request.subject == "pavement":
            outline = self._clip_to_imagery(_build_shape(request.points, "polygon"))
            return [Correction("pavement", edit, compute_anchors(outline, self.inventory))]
        if edit.verdict == "drawn":
            return self._build_drawn_corrections(request.points, edit)
        finding_ids = request.finding if isinstance(request.finding, list) else [request.finding or ""]
        findings_by_id = self.finding_ids.findings_by_id
        if not finding_ids or not findings_by_id.keys() >= set(finding_ids):
            raise PavescoutError("There is no such finding. Reload this page.")
        findings = [findings_by_id[finding_id] for finding_id in finding_ids]
        if request.with_cracks:
            cracks = self.inventory.cracks + [crack for crack in self.corrected.rejected if isinstance(crack, Crack)]
            findings += find_cracks_of_areas(cracks, [area for area in findings if isinstance(area, DistressArea)])
        return [
            build_finding_correction(finding, self._adapt_edit(edit, finding), self.inventory)
            for finding in dict.fromkeys(findings)
        ]

    def _adapt_edit(self, edit: FindingEdit, finding: Finding) -> FindingEdit:
        """Return `edit` such that it leaves a rejected `finding` rejected, and an area with a valid severity."""
        if edit != FindingEdit(edit.verdict) and self.corrected.decisions.get(finding) == "rejected":
            edit = msgspec.structs.replace(edit, verdict="rejected")
        if not isinstance(finding, DistressArea) or not edit.distress:
            return edit
        option = self._get_distress_option(edit.distress, edit, finding.shape)
        if (option.geometry == "line") != bool(finding.centreline):
            raise PavescoutError(f"{edit.distress} is not measured as {finding.distress} is. Draw it instead.")
        if edit.severity or set(finding.severities) <= set(option.severities):
            return edit
        return msgspec.structs.replace(edit, severity=option.severities[len(option.severities) // 2])

    def _build_drawn_corrections(self, points: list[_Point], edit: FindingEdit) -> list[Correction]:
        vertices = _build_shape(points, "point")
        imagery = shapely.STRtree([region.polygon for region in self.inventory.regions])
        covered_indices = imagery.query(shapely.get_parts(vertices), "dwithin", _MAX_DISTANCE_FROM_IMAGERY_M)[0]
        if len(set(covered_indices.tolist())) < len(vertices.geoms):
            raise PavescoutError("That runs beyond the imagery. Draw only what it shows.")
        if not (distress := edit.distress or edit.pattern):
            self._find_sections(line := _build_shape(points, "line"))
            return [Correction("crack", edit, compute_anchors(line, self.inventory))]
        option = self._get_distress_option(distress, edit, vertices.convex_hull)
        if not edit.severity and len(option.severities) == 1:
            edit = msgspec.structs.replace(edit, severity=option.severities[0])
        corrections = []
        for shape in shapely.get_parts(_build_shape(points, option.geometry)):
            self._get_distress_option(distress, edit, shape)
            anchors = compute_anchors(shape.buffer(_POINT_RADIUS_M) if not shape.length else shape, self.inventory)
            corrections.append(Correction("line" if option.geometry == "line" else "area", edit, anchors))
        return corrections

    def _build_grid_correction(self, grid: SlabGridRequest) -> Correction:
        """Anchor `grid` at a slab corner in the section's imagery, and at a distant point on its joint."""
        pavement = next((other for other in self.inventory.sections if other.section.name == grid.section), None)
        if not pavement or pavement.surface != "concrete":
            raise PavescoutError(f"{grid.section} is not a concrete section. Reload this page.")
        imaged_region = self._clip_to_imagery(pavement.section.shape)
        interior_point = shapely.get_coordinates(imaged_region.point_on_surface())[0]
        corner, direction = np.array(grid.origin), make_rotation(grid.angle_rad)[0]
        if not (placed := place_slab_grid(pavement, corner, grid.angle_rad, grid.size_m).slab_grid):
            raise PavescoutError(f"No slab of that size fits in {grid.section}. Correct the slab size.")
        if not imaged_region.dwithin(shapely.Point(corner), _MAX_DISTANCE_FROM_IMAGERY_M):
            corner = placed.move_origin_to_corner(interior_point).origin
        is_imaged = shapely.contains_xy(imaged_region, corner + _GRID_BASELINE_OFFSETS_M[:, None] * direction)
        joint_point = corner + max(_GRID_BASELINE_OFFSETS_M[is_imaged], key=abs, default=1) * direction
        points = (interior_point, corner, joint_point)
        anchors = [compute_anchors(shapely.Point(point), self.inventory)[0] for point in points]
        return Correction("slab_grid", FindingEdit(), anchors, slab_size_m=grid.size_m)

    def _get_distress_option(self, distress: str, edit: FindingEdit, shape: shapely.Geometry) -> DistressOption:
        """Return the option for `distress` on a section that `shape` touches, and check the severity in `edit`."""
        pavements = self._find_sections(shape)
        options = (list_distress_options(pavement, self.custom_charts).get(distress) for pavement in pavements)
        if not (option := next(filter(None, options), None)):
            raise PavescoutError(
                f"{pavements[0].section.name} has no distress named {distress}. "
                f'Choose one of those under "{format_chart_set_name(pavements[0])}".'
            )
        if edit.severity and edit.severity not in option.severities:
            raise PavescoutError(f"The severity of {distress} must be {' or '.join(option.severities)} there.")
        return option

    def _find_sections(self, shape: shapely.Geometry) -> list[SectionInventory]:
        if pavements := [pavement for pavement in self.inventory.sections if pavement.section.shape.intersects(shape)]:
            return pavements
        if self.corrected.excluded_region.intersects(shape):
            raise PavescoutError("That ground is marked as not pavement. Select it and restore it first.")
        raise PavescoutError("That is not on any section. Outline its pavement in the site file.")

    def _clip_to_imagery(self, shape: shapely.Geometry) -> shapely.Geometry:
        """Return the part of `shape` that is near enough to an image to be anchored to it."""
        polygons = [region.polygon for region in self.inventory.regions if region.polygon.intersects(shape)]
        margin = union_polygons(polygons).buffer(_MAX_DISTANCE_FROM_IMAGERY_M, quad_segs=2)
        if not (clipped := intersect_polygons(shape, margin)):
            raise PavescoutError("That lies beyond the imagery. Correct only what it shows.")
        return clipped


def _build_shape(points: list[_Point], geometry: DrawnGeometry) -> shapely.Geometry:
    distinct_points = list(dict.fromkeys(points))
    if len(distinct_points) < _MIN_POINT_COUNTS[geometry]:
        raise PavescoutError("A count needs one point, a line two, and an area three.")
    if geometry == "point":
        return shapely.MultiPoint(distinct_points)
    shape = shapely.Polygon(points) if geometry == "polygon" else shapely.LineString(points)
    if not shape.is_valid:
        raise PavescoutError("That outline crosses itself. Draw it again.")
    return shape
