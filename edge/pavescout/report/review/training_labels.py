"""Converts review decisions to label polygons. Unreviewed ground is labelled as ignored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import shapely

from pavescout.cracks.types import Crack
from pavescout.inventory.findings import Finding, get_finding_shape
from pavescout.markings.categories import get_road_category
from pavescout.storage.records.corrections import ReviewDecision
from pavescout.storage.records.findings import CRACK_KINDS, MARKING_CATEGORIES, Marking

BACKGROUND_CLASS, IGNORE_CLASS = "background", "ignore"

# The width of the ignored band around a confirmed finding, within which its true edges may lie.
_EDGE_UNCERTAINTY_M: dict[ReviewDecision | None, float] = {"accepted": 0.03, "drawn": 0.08}


@dataclass(frozen=True)
class LabelStrokeParameters:
    background_band_m: float = 0.3
    sealant_width_m: float = 0.05
    default_crack_width_m: float = 0.01
    min_stroke_width_px: float = 1.3  # a thinner stroke would be disconnected in the mask


_PARAMETERS = LabelStrokeParameters()


class LabelExportSpec(NamedTuple):
    """The finding type to label, and the image size and resolution that its training needs."""

    name: str
    finding_type: type[Crack] | type[Marking]
    classes: tuple[str, ...]
    window_px: int
    min_gsd_m: float
    max_gsd_m: float


# The crack model is not trained on much finer imagery, and the marking models train at one fixed GSD.
CRACK_LABEL_SPEC = LabelExportSpec("crack", Crack, CRACK_KINDS, 512, 0.004, float("inf"))
MARKING_LABEL_SPEC = LabelExportSpec("marking", Marking, MARKING_CATEGORIES, 1024, 0.015, 0.015)


class LabelPolygon(NamedTuple):
    polygon: shapely.Geometry
    class_name: str


def get_class_name(finding: Finding) -> str:
    if isinstance(finding, Marking):
        return get_road_category(finding.category)
    return finding.kind if isinstance(finding, Crack) else finding.distress


def generate_label_polygons(
    findings: Sequence[Finding], decisions: dict[Finding, ReviewDecision], gsd_m: float
) -> Iterator[LabelPolygon]:
    """Yield label polygons in drawing order: later ones overwrite earlier ones."""
    confirmed_findings = [finding for finding in findings if decisions.get(finding) in _EDGE_UNCERTAINTY_M]
    for finding in filter(decisions.get, findings):
        yield LabelPolygon(_buffer_finding(finding, _PARAMETERS.background_band_m), BACKGROUND_CLASS)
    for finding in findings:
        if finding not in decisions:
            yield LabelPolygon(_buffer_finding(finding, _PARAMETERS.background_band_m / 2), IGNORE_CLASS)
    for finding in confirmed_findings:
        uncertainty_m = _EDGE_UNCERTAINTY_M[decisions[finding]] * (1 if get_class_name(finding) == "open" else 2)
        yield LabelPolygon(_buffer_finding(finding, _get_stroke_width_m(finding, gsd_m) + uncertainty_m), IGNORE_CLASS)
    for finding in confirmed_findings:
        yield LabelPolygon(_buffer_finding(finding, _get_stroke_width_m(finding, gsd_m)), get_class_name(finding))


def _get_stroke_width_m(finding: Finding, gsd_m: float) -> float:
    """Return the width by which to buffer `finding`: zero for a polygon, and the estimated width for a crack."""
    if not isinstance(finding, Crack):
        return 0.0
    width_m = _PARAMETERS.sealant_width_m if finding.kind == "sealed" else finding.estimated_width_m
    return max(width_m or _PARAMETERS.default_crack_width_m, _PARAMETERS.min_stroke_width_px * gsd_m)


def _buffer_finding(finding: Finding, width_m: float) -> shapely.Geometry:
    return get_finding_shape(finding).buffer(width_m / 2, quad_segs=3)
