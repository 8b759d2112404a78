"""Applies a reviewer's corrections to the inventory.

A correction refers to a location, not a finding, because a rebuild may segment the crack there differently.
"""

from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise
from typing import Any, get_args

import msgspec
import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.cracks.orientation import split_by_orientation
from pavescout.cracks.types import Crack, DistressArea
from pavescout.geometry import polyline
from pavescout.geometry.polygons import EMPTY_POLYGON, extract_polylines, intersect_polygons, union_polygons
from pavescout.inventory.anchors import locate_correction
from pavescout.inventory.area_membership import CRACK_MARGINS_M, are_exclusive, find_crack_patterns
from pavescout.inventory.build import Inventory, SectionInventory
from pavescout.inventory.crack_pool import CrackPool
from pavescout.inventory.findings import Finding, get_finding_shape, to_linestrings
from pavescout.inventory.layout_corrections import (
    LocatedCorrection,
    correct_layout,
    subtract_from_areas,
    subtract_from_line,
)
from pavescout.storage.records.corrections import (
    AreaAttributes,
    Correction,
    CrackAttributes,
    FindingEdit,
    ReviewDecision,
)
from pavescout.storage.records.findings import Centreline, Marking, Severity

_MATCH_TOLERANCE_M = 0.12  # between the positions of one crack in two photos
_EXACT_MATCH_TOLERANCE_M = 0.01  # between a crack and the simplified polyline of its anchors
_DISPLACED_MATCH_TOLERANCE_M = 0.3  # within which a parallel crack may be the same crack, displaced
_SAMPLE_SPACING_M = 0.05
_MIN_SEGMENT_LENGTH_M = 0.3
_LINE_HALF_WIDTH_M = 0.05  # of the outline of a distress that is measured by length
_UNKNOWN_WIDTH: dict[str, Any] = {
    "width_m": None,
    "width_range_m": (0, np.inf),
    "estimated_width_m": None,
    "severity_override": None,
}


@dataclass(frozen=True)
class CorrectedInventory:
    inventory: Inventory  # excludes rejected findings
    decisions: dict[Finding, ReviewDecision]  # the decision on each reviewed finding, including rejected ones
    excluded_region: shapely.Geometry = field(default=EMPTY_POLYGON, kw_only=True)  # marked as not pavement

    @property
    def rejected(self) -> list[Finding]:
        return [finding for finding, decision in self.decisions.items() if decision == "rejected"]


def apply_corrections(inventory: Inventory, corrections: list[Correction]) -> CorrectedInventory:
    """Apply `corrections` in order, each to the result of the previous ones."""
    located = [(correction, shape) for correction in corrections if (shape := locate_correction(correction, inventory))]
    inventory, excluded_region = correct_layout(inventory, located)
    located = [part for pair in located for part in _clip_correction(*pair, excluded_region)]
    tree = shapely.STRtree([shape for _, shape in located])
    applier = _CorrectionApplier()
    pavements = []
    for pavement in inventory.sections:
        nearby_indices = np.sort(tree.query(pavement.section.shape, "dwithin", _MATCH_TOLERANCE_M))
        pavements.append(applier.correct_section(pavement, [located[index] for index in nearby_indices]))
    markings = inventory.markings
    for correction, shape in located:
        if correction.subject == "marking":
            markings = applier.edit_covered_findings(markings, correction.edit, shape)
    corrected = replace(inventory, sections=pavements, markings=applier.remove_rejected(markings))
    return CorrectedInventory(corrected, applier.decisions, excluded_region=excluded_region)


def _clip_correction(
    correction: Correction, shape: shapely.Geometry, excluded_region: shapely.Geometry
) -> list[LocatedCorrection]:
    """Return the parts of a finding's correction outside `excluded_region`, which match the clipped findings."""
    if correction.subject in ("pavement", "slab_grid"):
        return []
    if correction.subject == "marking" or not excluded_region.intersects(shape):
        return [(correction, shape)]
    if correction.subject == "crack":
        return [(correction, shapely.LineString(points)) for points in subtract_from_line(shape, excluded_region)]
    return [(correction, remainder)] if (remainder := shape - excluded_region) else []


class _CorrectionApplier:
    def __init__(self) -> None:
        self.decisions: dict[Finding, ReviewDecision] = {}
        self._get_shape = cache(get_finding_shape)

    def remove_rejected[F: Finding](self, findings: list[F]) -> list[F]:
        return [finding for finding in findings if self.decisions.get(finding) != "rejected"]

    def correct_section(
        self, pavement: SectionInventory, located_corrections: list[LocatedCorrection]
    ) -> SectionInventory:
        if not located_corrections:
            return pavement
        pool = CrackPool(pavement.cracks, [shape for _, shape in located_corrections], _DISPLACED_MATCH_TOLERANCE_M)
        section_area = pavement.section.shape.buffer(_EXACT_MATCH_TOLERANCE_M)
        shapely.prepare(section_area)
        for index, (correction, shape) in enumerate(located_corrections):
            edit, is_drawn = correction.edit, correction.edit.verdict == "drawn"
            cracks = nearby_cracks = pool.get_nearby_cracks(index)
            if correction.subject == "crack" and is_drawn:
                cracks, _ = self._edit_cracks_along(cracks, edit, shape)
                cracks += [self._apply_edit(crack, edit, None) for crack in _create_cracks(shape, pavement)]
            elif correction.subject == "crack":
                # A crack that ends at the section's boundary belongs to the neighbouring section.
                inside = shape if section_area.covers(shape) else shape & section_area
                if inside.length > min(_SAMPLE_SPACING_M, shape.length / 2):
                    cracks = self._edit_reviewed_crack(cracks, correction, shape, pavement)
            elif correction.subject in ("area", "line"):
                edit_areas = self._insert_drawn_area if is_drawn else self._edit_reviewed_area
                pavement = replace(pavement, areas=edit_areas(pavement, correction, shape))
                if (distress := edit.distress or edit.pattern or "") in CRACK_MARGINS_M:
                    outline = shape.buffer(CRACK_MARGINS_M[distress])
                    cracks = [segment for crack in cracks for segment in self._split_crack(crack, outline)]
            pool.replace_cracks(nearby_cracks, cracks)
        areas = self.remove_rejected(pavement.areas)
        edited_areas = [shape for correction, shape in located_corrections if correction.subject == "area"]
        cracks = self._reassign_patterns(list(pool.cracks), areas, shapely.STRtree(edited_areas))
        return replace(pavement, cracks=self.remove_rejected(cracks), areas=areas)

    def edit_covered_findings[F: Finding](
        self, findings: list[F], edit: FindingEdit, shape: shapely.Geometry
    ) -> list[F]:
        """Apply `edit` to the finding that best matches `shape` by IoU, or else to every finding inside `shape`."""
        buffered, findings = shape.buffer(_MATCH_TOLERANCE_M), list(findings)
        outlines = np.array(list(map(self._get_shape, findings)), object)
        nearby = np.flatnonzero(shapely.intersects(buffered, outlines))
        covered = [i for i in nearby if intersect_polygons(outlines[i], buffered).area > 0.6 * outlines[i].area]
        ious = {
            i: intersect_polygons(outlines[i], shape).area / union_polygons([outlines[i], shape]).area for i in covered
        }
        matches = sorted((i for i in covered if ious[i] > 0.7), key=ious.__getitem__)
        for index in matches[-1:] or covered:
            previous_decision = self.decisions.pop(findings[index], None)
            findings[index] = self._apply_edit(findings[index], edit, previous_decision)
        return findings

    def _edit_reviewed_crack(
        self, cracks: list[Crack], correction: Correction, line: shapely.LineString, pavement: SectionInventory
    ) -> list[Crack]:
        """Edit the crack that is `line`. If there is none, edit the segments along it and restore accepted parts."""
        edit, shapes = correction.edit, np.array(list(map(self._get_shape, cracks)), object)
        candidates = np.flatnonzero(shapely.intersects(line.buffer(_EXACT_MATCH_TOLERANCE_M), shapes))
        distances_m = shapely.hausdorff_distance(line, shapes[candidates])
        if distances_m.min(initial=np.inf) <= _EXACT_MATCH_TOLERANCE_M:
            matched = cracks[candidates[distances_m.argmin()]]
            edited = self._apply_edit(matched, edit, self.decisions.pop(matched, None))
            return [edited if crack is matched else crack for crack in cracks]
        cracks, selected = self._edit_cracks_along(cracks, edit, line)
        if edit.verdict == "accepted":
            others = [crack for crack in cracks if crack not in selected and crack not in self.decisions]
            attributes = correction.crack or CrackAttributes()
            for part in _find_undetected_parts(line, to_linestrings(selected), to_linestrings(others)):
                restored = [
                    _restore_attributes(crack, attributes, pavement) for crack in _create_cracks(part, pavement)
                ]
                cracks += [self._apply_edit(crack, edit, None) for crack in restored]
        return cracks

    def _edit_cracks_along(
        self, cracks: list[Crack], edit: FindingEdit, line: shapely.LineString
    ) -> tuple[list[Crack], list[Crack]]:
        """Apply `edit` to the crack segments along `line`, or remove them if `line` is a drawn crack.

        Return all the cracks, and the edited segments among them.
        """
        spacing_m = min(_SAMPLE_SPACING_M, max(line.length / 10, 0.001))
        sample_points = shapely.points(polyline.resample_polyline(shapely.get_coordinates(line), spacing_m))
        selected_segments = []
        tree = shapely.STRtree(list(map(self._get_shape, cracks)))
        # Match each sample to the nearest crack only, so that a parallel crack is unaffected.
        point_indices, crack_indices = tree.query_nearest(sample_points, _MATCH_TOLERANCE_M, all_matches=False)
        matched_indices = set(crack_indices.tolist())
        edited_cracks = [crack for index, crack in enumerate(cracks) if index not in matched_indices]
        for index in sorted(matched_indices):
            crack, previous_decision = cracks[index], self.decisions.pop(cracks[index], None)
            matched_points = sample_points[point_indices[crack_indices == index]]
            arc_lengths = shapely.line_locate_point(tree.geometries[index], matched_points)
            for start, end, is_selected in _compute_selected_intervals(np.sort(arc_lengths), crack.length_m):
                segment = crack
                if end - start < crack.length_m:
                    segment = replace(crack, points=polyline.slice_polyline(crack.points, start, end))
                if not is_selected:
                    edited_cracks.append(self._record_decision(segment, previous_decision))
                elif edit.verdict != "drawn":
                    selected_segments.append(self._apply_edit(segment, edit, previous_decision))
                    edited_cracks.append(selected_segments[-1])
        return edited_cracks, selected_segments

    def _edit_reviewed_area(
        self, pavement: SectionInventory, correction: Correction, shape: shapely.Geometry
    ) -> list[DistressArea]:
        """Edit the area that is `shape`, but no overlapping one of another distress. Restore it if it is undetected."""
        # The first release stored no attributes, and had only crack patterns.
        distress, severities = msgspec.structs.astuple(correction.area or AreaAttributes("alligator", ()))
        candidates = [
            area for area in pavement.areas if are_exclusive(area.distress, distress) and area.shape.intersects(shape)
        ]
        interior = shape.buffer(-_EXACT_MATCH_TOLERANCE_M)
        if correction.area:
            candidates = [area for area in candidates if area.shape.intersects(interior)]
            candidates = [area for area in candidates if area.distress == distress] or candidates
        edited = self.edit_covered_findings(candidates, correction.edit, shape)
        if severities and not candidates and correction.edit.verdict == "accepted":
            restored = DistressArea(distress, intersect_polygons(shape, pavement.section.shape), severities)
            if restored.shape.area > shape.area / 2:  # otherwise it belongs to a neighbouring section
                return [*pavement.areas, self._apply_edit(restored, correction.edit, None)]
        replacements = dict(zip(candidates, edited, strict=True))
        return [replacements.get(area, area) for area in pavement.areas]

    def _insert_drawn_area(
        self, pavement: SectionInventory, correction: Correction, shape: shapely.Geometry
    ) -> list[DistressArea]:
        """Add the drawn area, and remove its outline from the areas that cannot overlap it."""
        edit, centreline = correction.edit, None
        if correction.subject == "line":
            centreline, shape = shape & pavement.section.shape, shape.buffer(_LINE_HALF_WIDTH_M, cap_style="flat")
        outline = intersect_polygons(shape, pavement.section.shape)
        drawn = DistressArea(edit.distress or edit.pattern or "alligator", outline, get_args(Severity), centreline)
        if not outline.area or (drawn.distress == "pothole" and not outline.contains(shape.point_on_surface())):
            return pavement.areas
        areas = []
        for area in pavement.areas:
            if are_exclusive(area.distress, drawn.distress) and area.shape.intersects(outline):
                decision = self.decisions.pop(area, None)
                areas += [self._record_decision(part, decision) for part in subtract_from_areas([area], outline)]
            else:
                areas.append(area)
        return [*areas, self._apply_edit(drawn, edit, None)]

    def _split_crack(self, crack: Crack, area: shapely.Geometry) -> list[Crack]:
        if not area.crosses(line := self._get_shape(crack)):
            return [crack]
        previous_decision, segments = self.decisions.pop(crack, None), extract_polylines([line & area, line - area])
        return [self._record_decision(replace(crack, points=points), previous_decision) for points in segments]

    def _reassign_patterns(
        self, cracks: list[Crack], areas: list[DistressArea], edited_area_tree: shapely.STRtree
    ) -> list[Crack]:
        """Update the pattern of edited cracks, so that each counts exactly once: by length or as part of an area."""
        midpoints = shapely.line_interpolate_point(to_linestrings(cracks), 0.5, normalized=True)
        affected = set(edited_area_tree.query(midpoints, "dwithin", _MATCH_TOLERANCE_M)[0].tolist())
        edited = [crack for i, crack in enumerate(cracks) if i in affected or self.decisions.get(crack) == "drawn"]
        replacements = {
            crack: self._record_decision(replace(crack, pattern=pattern), self.decisions.pop(crack, None))
            for crack, pattern in zip(edited, find_crack_patterns(edited, areas), strict=True)
            if pattern != crack.pattern
        }
        return [replacements.get(crack, crack) for crack in cracks]

    def _apply_edit[F: Finding](self, finding: F, edit: FindingEdit, previous_decision: ReviewDecision | None) -> F:
        changes: dict[str, Any] = {}
        if isinstance(finding, Marking):
            changes["category"] = edit.category or finding.category
            if edit.damage_ratio is not None:
                changes |= {"damage_ratio": edit.damage_ratio, "reason": None}
        elif isinstance(finding, DistressArea):
            changes["distress"] = edit.distress or edit.pattern or finding.distress
            changes["severities"] = (edit.severity,) if edit.severity else finding.severities
        elif isinstance(finding, Crack):
            changes["orientation"] = edit.orientation or finding.orientation
            if edit.kind not in (None, finding.kind):
                original = finding.original or finding
                width = {name: getattr(original, name) for name in _UNKNOWN_WIDTH}
                changes |= {"kind": edit.kind, "original": original}
                changes |= width if edit.kind == original.kind else _UNKNOWN_WIDTH
            if edit.severity not in (None, "none"):
                changes["severity_override"] = edit.severity
        stays_drawn = previous_decision == "drawn" and edit.verdict == "accepted"
        return self._record_decision(replace(finding, **changes), "drawn" if stays_drawn else edit.verdict)

    def _record_decision[F: Finding](self, finding: F, decision: ReviewDecision | None) -> F:
        if decision:
            self.decisions[finding] = decision
        return finding


def get_crack_attributes(crack: Crack) -> CrackAttributes:
    low_m, high_m = map(float, crack.width_range_m)
    width_m, estimated_m = (
        None if value is None else float(value) for value in (crack.width_m, crack.estimated_width_m)
    )
    return CrackAttributes(
        crack.kind, crack.pattern, width_m, (low_m, high_m if high_m < np.inf else None), estimated_m
    )


def _restore_attributes(crack: Crack, attributes: CrackAttributes, pavement: SectionInventory) -> Crack:
    """Return `crack` with `attributes`. It has the pattern of the area that now contains it, if any."""
    low_m, high_m = attributes.width_range_m
    return replace(
        crack,
        kind=attributes.kind,
        pattern=find_crack_patterns([replace(crack, pattern=attributes.pattern)], pavement.areas)[0],
        width_m=attributes.width_m,
        width_range_m=(low_m, np.inf if high_m is None else high_m),
        estimated_width_m=attributes.estimated_width_m,
    )


def _create_cracks(line: shapely.Geometry, pavement: SectionInventory) -> list[Crack]:
    parts = extract_polylines(shapely.line_merge(line & pavement.section.shape, directed=True))
    cracks = [crack for part in parts for crack in split_by_orientation(Centreline("open", part), pavement.axis)]
    return [replace(crack, surface=pavement.surface) for crack in cracks]


def _find_undetected_parts(
    line: shapely.LineString, matched_lines: Array, other_lines: Array
) -> list[shapely.Geometry]:
    """Return the parts of `line` that neither `matched_lines` nor a displaced copy among `other_lines` covers."""
    parts = [line]
    if len(matched_lines):
        remainder = line - union_polygons(shapely.buffer(matched_lines, _MATCH_TOLERANCE_M))
        parts = [part for part in shapely.get_parts(remainder) if part.length > _MIN_SEGMENT_LENGTH_M]
    # A short part is always this near to a crack that it joins.
    min_displaced_length_m = 4 * _DISPLACED_MATCH_TOLERANCE_M
    nearby_lines = other_lines[shapely.dwithin(line, other_lines, _DISPLACED_MATCH_TOLERANCE_M)]
    nearby_area = union_polygons(shapely.buffer(nearby_lines, _DISPLACED_MATCH_TOLERANCE_M))
    return [part for part in parts if part.length < min_displaced_length_m or not nearby_area.covers(part)]


def _compute_selected_intervals(arc_lengths: Array, length_m: float) -> list[tuple[float, float, bool]]:
    """Partition a crack into (start, end, is_selected) intervals.

    An interval is selected if the sorted samples at `arc_lengths` follow the crack rather than only cross it.
    """
    boundaries = [0.0]
    for run in np.split(arc_lengths, np.flatnonzero(np.diff(arc_lengths) > 2 * _MIN_SEGMENT_LENGTH_M) + 1):
        if run[-1] - run[0] >= min(_MIN_SEGMENT_LENGTH_M, 0.6 * length_m):
            start = run[0] if run[0] > _MIN_SEGMENT_LENGTH_M else 0.0
            boundaries += [start, run[-1] if run[-1] < length_m - _MIN_SEGMENT_LENGTH_M else length_m]
    intervals = enumerate(pairwise([*boundaries, length_m]))
    return [(start, end, bool(index % 2)) for index, (start, end) in intervals if end > start]
