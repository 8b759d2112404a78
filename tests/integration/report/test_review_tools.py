"""The review's bulk edits, drawn distresses, excluded ground and slab grids."""

import shutil
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest
import shapely

from benchmarks.review import find_irreversible_cracks
from pavescout.cracks.types import Crack, DistressArea
from pavescout.errors import PavescoutError
from pavescout.inventory.derive import derive_inventories
from pavescout.inventory.slabs.placement import place_slab_grid
from pavescout.pci.assessment import ScoringRules, assess_inventory
from pavescout.pci.charts import get_chart_set
from pavescout.pci.imagery import DISTRESS_BY_PATTERN
from pavescout.pose.image_layout import load_image_layout
from pavescout.report.layers import FindingIdRegistry
from pavescout.report.review.distress_options import list_distress_options
from pavescout.report.review.requests import CorrectionBuilder, ReviewRequest
from pavescout.report.review.step_description import describe_step
from pavescout.storage.database import open_reader
from pavescout.storage.records.corrections import Correction

SEVERITIES = ("low", "medium", "high")


@pytest.fixture(scope="module")
def inventory(tmp_path_factory):
    directory = shutil.copytree(Path(__file__).parents[2] / "surveys/format-1", tmp_path_factory.mktemp("review") / "a")
    with open_reader(directory) as survey:
        return derive_inventories(survey, load_image_layout(survey))[0]


class Review:
    """Applies requests to one section of given findings. Positions are relative to the section's centroid."""

    def __init__(self, inventory, cracks=(), areas=(), **section_fields):
        self.origin = shapely.get_coordinates(inventory.sections[0].section.shape.centroid)[0]
        cracks = [Crack("open", "transverse", self.origin + points, pattern) for points, pattern in cracks]
        areas = [DistressArea(name, shapely.Polygon(self.origin + points), SEVERITIES) for points, name in areas]
        self.pavement = replace(inventory.sections[0], cracks=cracks, areas=areas, **section_fields)
        self.inventory, self.corrections = inventory, []

    def assess(self):
        return assess_inventory(replace(self.inventory, sections=[self.pavement]), self.corrections, ScoringRules())

    def submit(self, findings=(), points=(), options=None, **edit):
        finding_ids = FindingIdRegistry()
        fields = {"revision": 0, "edit": edit, "finding": list(map(finding_ids.assign_id, findings))}
        fields["points"] = [(self.origin + point).tolist() for point in points]
        request = msgspec.convert(fields | (options or {}), ReviewRequest)
        step = CorrectionBuilder(self.assess(), finding_ids, {}).build_corrections(request, request.edit)
        self.corrections += msgspec.json.decode(msgspec.json.encode(step), type=list[Correction])
        self.description = describe_step(step)
        return self.assess()


def make_square(half_side_m, x=0):
    return half_side_m * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) + [x, 0]


def get_quantities(assessment):
    entries = [entry for unit in assessment.units for entry in unit.estimate.calculation.recorded]
    return {(entry.distress.name, entry.distress.severity): entry.distress.quantity for entry in entries}


def sum_linear_length(assessment):
    return sum(crack.length_m for crack in assessment.inventory.cracks if crack.pattern == "linear")


def test_every_detected_crack_is_rejected_and_restored_alone(inventory):
    assert inventory.cracks
    assert find_irreversible_cracks(inventory) == []


@pytest.mark.parametrize("standard", ["D5340", "D6433"])
def test_every_asphalt_distress_is_drawn_and_scored_in_its_measure(inventory, standard):
    drawings = {"area": (make_square(0.75), 2.25), "length": ([(-1, 0), (1, 0)], 2), "count": ([(-1, 0), (1, 0)], 2)}
    patterns = {name: pattern for pattern, name in DISTRESS_BY_PATTERN.items()}
    for name, chart in get_chart_set(standard, "asphalt").distresses.items():
        review, severity = Review(inventory, standard=standard), "high" if "high" in chart.curves else "none"
        (points, expected), distress = drawings[chart.measure], patterns.get(name, name)
        distress = None if distress == "linear" else distress
        assessment = review.submit(points=points, verdict="drawn", distress=distress, severity=severity)
        assert get_quantities(assessment) == {(name, severity): pytest.approx(expected, abs=0.02)}
        assert get_quantities(review.submit(assessment.findings, verdict="rejected")) == {}


@pytest.mark.parametrize(
    ("edit", "message"),
    [({"distress": "edge_cracking"}, "ASTM D5340, asphalt"), ({"distress": "bleeding", "severity": "low"}, "none")],
)
def test_drawing_outside_the_standard_is_refused(inventory, edit, message):
    with pytest.raises(PavescoutError, match=message):
        Review(inventory, standard="D5340").submit(points=make_square(1), verdict="drawn", **edit)


def test_area_is_rejected_and_restored_with_its_cracks_only(inventory):
    cracks = [([(-1, -1), (1, -1)], "block"), ([(0, -1), (0, 1)], "block"), ([(1.05, 0), (1.2, 0)], "linear")]
    review = Review(inventory, cracks, [(make_square(1), "block"), (make_square(1.01), "raveling")])
    assessment = review.submit(review.pavement.areas[:1], verdict="rejected", options={"with_cracks": True})
    assert review.description == "rejecting 1 block area and 2 cracks"
    assert [area.distress for area in assessment.inventory.areas] == ["raveling"]
    assert assessment.inventory.cracks == review.pavement.cracks[2:]
    assessment = review.submit(review.pavement.areas[:1], options={"with_cracks": True})
    assert sorted(crack.pattern for crack in assessment.inventory.cracks) == ["block", "block", "linear"]


def test_patch_absorbs_cracks_until_rejected_and_is_restored_if_a_new_model_misses_it(inventory):
    review = Review(inventory, [([(-0.5, 0.55), (0.5, 0.55)], "patch")], [(make_square(0.5), "patch")])
    patches = review.pavement.areas
    assert sum_linear_length(review.submit(patches, verdict="rejected")) == pytest.approx(1)
    assert sum_linear_length(review.submit(patches)) == 0
    expected = {("patching", "high"): pytest.approx(1, abs=0.01)}
    assert get_quantities(review.submit(patches, severity="high")) == expected
    assert review.description == "setting severity to high on 1 patch area"
    review.pavement = replace(review.pavement, areas=[])
    assert get_quantities(review.assess()) == expected


def test_changed_distress_takes_a_severity_that_it_has(inventory):
    review = Review(inventory, areas=[(make_square(1), "patch")], standard="D5340")
    assert list(get_quantities(review.submit(review.pavement.areas, distress="bleeding"))) == [("bleeding", "none")]
    with pytest.raises(PavescoutError, match="Draw it instead"):
        review.submit(review.assess().inventory.areas, distress="joint_reflection_cracking")


def test_excluded_region_leaves_the_area_and_the_findings_until_restored(inventory):
    cracks = [
        ([(-0.7, 0), (1.5, 0)], "linear"),
        ([(0, -0.3), (0, 0.3)], "linear"),
        ([(-0.55, 0.4), (0, 0.4)], "linear"),
    ]
    review = Review(inventory, cracks, [(make_square(0.3, x=0.5), "raveling")])
    original = review.submit(review.pavement.cracks[2:], verdict="rejected")
    assessment = review.submit(points=make_square(0.5), verdict="rejected", options={"subject": "pavement"})
    for field in ("outline", "assessed_region", "scorable_region"):
        before, after = (getattr(result.inventory.units[0], field).area for result in (original, assessment))
        assert before - after == pytest.approx(1, abs=0.01)
    assert assessment.inventory.areas[0].shape.area == pytest.approx(0.18, abs=0.01)
    short, long = sorted(assessment.inventory.cracks, key=lambda crack: crack.length_m)
    assert (short.length_m, long.length_m) == pytest.approx((0.2, 1), abs=0.01)
    assert sum_linear_length(review.submit([short], verdict="rejected")) == pytest.approx(1, abs=0.01)
    review.corrections.pop()
    with pytest.raises(PavescoutError, match="not pavement"):
        review.submit(points=make_square(0.2), verdict="drawn", distress="patch")
    restored = review.submit(points=make_square(0.5), options={"subject": "pavement"})
    assert get_quantities(restored) == get_quantities(original)


def test_excluding_everything_leaves_no_section_or_marking(inventory):
    assessment = Review(inventory).submit(points=make_square(500), verdict="rejected", options={"subject": "pavement"})
    assert assessment.findings == []
    assert not any(unit.assessed_region.area for unit in assessment.inventory.units)


def test_slab_grid_is_moved_and_its_slabs_take_drawn_distresses(inventory):
    review = Review(inventory, surface="concrete", standard="D5340")
    review.pavement = place_slab_grid(review.pavement, review.origin, 0, (2, 2))
    grid = {"section": review.pavement.section.name, "angleRad": 0.3, "sizeM": [2, 1.5]}
    grid["origin"] = (origin := review.origin + np.array([900.3, 0.4])).tolist()
    placed = review.submit(options={"slab_grid": grid}).inventory.sections[0].slab_grid
    assert np.sin(placed.angle_rad - 0.3) == pytest.approx(0, abs=1e-3)
    slab_offset = (placed.origin - origin) @ [[np.cos(0.3), -np.sin(0.3)], [np.sin(0.3), np.cos(0.3)]] / placed.size_m
    assert slab_offset == pytest.approx(slab_offset.round(), abs=0.005)

    nudge = {"section": grid["section"], "angleRad": 0.31, "origin": (placed.origin + 0.1).tolist()}
    nudged = review.submit(options={"slab_grid": nudge}).inventory.sections[0].slab_grid
    assert (*nudged.origin, *nudged.size_m) == pytest.approx((*nudge["origin"], 2, 1.5), abs=0.005)

    assert list_distress_options(review.pavement, {})["corner_break"].geometry == "point"
    slabs = sorted(review.assess().inventory.units[0].slabs, key=lambda slab: -slab.outline.area)[:2]
    points = shapely.get_coordinates([slab.outline.centroid for slab in slabs]) - review.origin
    assessment = review.submit(points=points, verdict="drawn", distress="corner_break", severity="medium")
    assert get_quantities(assessment) == {("corner_break", "medium"): 2}
