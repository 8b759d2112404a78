"""A review decision applies to exactly the selected crack, and survives later edits and analyses."""

import shutil
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest
import shapely

from pavescout.cracks.types import Crack
from pavescout.inventory.anchors import compute_anchors
from pavescout.inventory.corrections import apply_corrections, get_crack_attributes
from pavescout.inventory.derive import derive_inventories
from pavescout.pose.image_layout import load_image_layout
from pavescout.storage.database import open_reader
from pavescout.storage.records.corrections import Correction, FindingEdit
from tests.support.pages import apply_edits, load_assessment


@pytest.fixture(scope="module")
def survey_directory(tmp_path_factory):
    return shutil.copytree(Path(__file__).parents[2] / "surveys/format-1", tmp_path_factory.mktemp("review") / "survey")


@pytest.fixture(scope="module")
def inventory(survey_directory):
    with open_reader(survey_directory) as survey:
        return derive_inventories(survey, load_image_layout(survey))[0]


def make_crack(inventory, *points, kind="open"):
    origin = shapely.get_coordinates(inventory.sections[0].section.shape.centroid)
    return Crack(kind, "transverse", origin + np.array(points), width_m=0.02, width_range_m=(0.01, np.inf))


def correct_cracks(inventory, cracks, reviewed_crack, *edits):
    inventory = replace(inventory, sections=[replace(inventory.sections[0], cracks=cracks, areas=[])])
    anchors = compute_anchors(shapely.LineString(reviewed_crack.points), inventory)
    corrections = [Correction("crack", edit, anchors, get_crack_attributes(reviewed_crack)) for edit in edits]
    stored_corrections = msgspec.json.decode(msgspec.json.encode(corrections), type=list[Correction])
    return apply_corrections(inventory, stored_corrections).inventory.cracks


@pytest.mark.parametrize("length_m", [0.02, 0.06, 0.1, 0.4])
def test_each_adjoining_crack_is_rejected_and_restored_alone(inventory, length_m):
    endpoints = [(-1, 0), (0, 0), (length_m, 0), (length_m + 0.03, 0), (1, 0.1)]
    cracks = [make_crack(inventory, *endpoints[index : index + 2]) for index in range(4)]
    for crack in cracks:
        assert set(correct_cracks(inventory, cracks, crack, FindingEdit("rejected"))) == set(cracks) - {crack}
        restored = correct_cracks(inventory, cracks, crack, FindingEdit("rejected"), FindingEdit())
        assert sorted(c.length_m for c in restored) == sorted(c.length_m for c in cracks)


def test_accepted_crack_is_counted_once_whatever_a_new_model_detects(inventory):
    accepted = make_crack(inventory, (-1, 0), (1, 0), kind="sealed")
    (restored,) = correct_cracks(inventory, [], accepted, FindingEdit())
    assert (restored.kind, restored.width_m, restored.length_m) == ("sealed", 0.02, pytest.approx(2, abs=0.01))
    assert correct_cracks(inventory, [], accepted, FindingEdit(), FindingEdit("rejected")) == []
    for points in ([(-1, 0.05), (0, 0.05)], [(-1, 0.05), (1, 0.05)], [(-1, 0.2), (1, 0.2)]):
        cracks = correct_cracks(inventory, [make_crack(inventory, *points)], accepted, FindingEdit())
        assert sum(crack.length_m for crack in cracks) == pytest.approx(2, abs=0.13)


def test_changing_the_kind_and_back_keeps_the_width(inventory):
    crack, edits = make_crack(inventory, (-1, 0), (1, 0)), [FindingEdit(kind="sealed"), FindingEdit(kind="open")]
    assert [correct_cracks(inventory, [crack], crack, *edits[:count])[0].width_m for count in (1, 2)] == [None, 0.02]


def test_editing_a_rejected_crack_leaves_it_rejected(survey_directory):
    apply_edits(survey_directory, ("C1", {"verdict": "rejected"}), ("C1", {"severity": "medium"}))
    assert "medium" in [crack.severity_override for crack in load_assessment(survey_directory).rejected]
