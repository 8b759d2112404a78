"""Evaluation of crack detection against labelled images and field inspections."""

import json

import cv2
import numpy as np
import pytest

from benchmarks.common import read_features, run_pavescout
from benchmarks.sealed_cracks import write_labelled_image
from pavescout import api
from pavescout.errors import PavescoutError
from pavescout.simulation.output import write_orthophoto
from pavescout.simulation.scene import Scene, SceneSpec
from pavescout.storage.records.findings import Centreline
from pavescout_models.datasets.crack_labels import OPEN, SEALED, CrackGroundTruth
from pavescout_models.evaluation.comparison import CrackLabelComparison, EvaluationConfig
from pavescout_models.evaluation.field import evaluate_against_inspections
from pavescout_models.evaluation.results import CrackEvaluation

SCENE = Scene.from_seed(SceneSpec(8, 6, 0), 71)


def evaluate_predictions(has_ignored_area=False):
    """Evaluate predictions against 2 m of longitudinal, 1 m of transverse and 1 m of sealed crack.

    Half of the transverse crack is detected, the sealed one is classified as open, and 0.5 m is a false positive.
    """
    mask = np.zeros((500, 500), np.uint8)
    mask[50:451, 99:102], mask[99:102, 200:401], mask[300:501, 245:256] = OPEN, OPEN, SEALED
    mask[200:, 400:] = 255 * has_ignored_area
    lines = [[(102, 50), (102, 450)], [(200, 100), (300, 100)], [(250, 300), (250, 499)]]
    predictions = [Centreline("open", np.array(line, float)) for line in (*lines, [(450, 250), (450, 350)])]
    pixels = np.dstack([np.where(mask == OPEN, 40, 140).astype(np.uint8)] * 3)
    comparison = CrackLabelComparison(pixels, CrackGroundTruth(mask, []), predictions, EvaluationConfig(0.005))
    return CrackEvaluation("", [comparison.compute_unit_result("a")])


def test_hi_and_mei_are_computed_per_class():
    evaluation = evaluate_predictions()
    metrics = {name: result.to_dict() for name, result in evaluation.classes.items()}
    expected = {
        "any crack": (0.5 / 4, 0.5 / 4),
        "open": (1.5 / 4, 0.5 / 3),
        "open longitudinal": (1.5 / 3.5, 0),
        "open transverse": (0, 0.5),
        "sealed": (None, 1),
    }
    for name, expected_hi_mei in expected.items():
        assert (metrics[name]["hi"], metrics[name]["mei"]) == pytest.approx(expected_hi_mei, abs=0.035)
    assert metrics["open transverse"]["iou"] == pytest.approx(0.5, abs=0.03)
    assert metrics["sealed"]["f1"] == metrics["sealed"]["iou"] == 0
    assert evaluation.sealed_as_open_fraction == pytest.approx(1)


def test_ignored_area_is_excluded_from_false_length_and_area():
    evaluation = evaluate_predictions(has_ignored_area=True)
    assert evaluation.classes["any crack"].metrics.false_length == pytest.approx(0, abs=0.01)
    assert evaluation.area_m2 == pytest.approx(6.25 - 0.75)
    assert evaluation.mean_pci_error is None


def test_evaluate_scores_labelled_images_and_writes_error_gallery(tmp_path):
    for name in ("exact", "blank"):
        write_labelled_image(SCENE, 0.006, tmp_path, name)
    blank_mask_path = str(tmp_path / "masks/blank.png")
    cv2.imwrite(blank_mask_path, 0 * cv2.imread(blank_mask_path))

    stdout = run_pavescout("evaluate", tmp_path, "--gsd", 6, "--tolerance", 6, "--out", tmp_path / "scores").stdout
    assert stdout.index("blank.png") < stdout.index("exact.png")
    blank, exact = json.loads((tmp_path / "scores/scores.json").read_text())["units"]
    assert exact["classes"]["open"]["f1"] > 0.95 < exact["classes"]["sealed"]["f1"]
    assert abs(exact["pci_error"]) < 0.03
    assert (blank["true_pci"], blank["classes"]["any crack"]["hi"]) == (100, 1)
    assert blank["pci_error"] == pytest.approx(exact["found_pci"] / 100 - 1)
    assert cv2.imread(str(tmp_path / "scores/worst.jpg")).shape[1] == 1280


def test_survey_is_evaluated_against_field_inspections(tmp_path):
    write_orthophoto(SCENE, 0.006, tmp_path / "ortho.tif")
    run_pavescout("process", tmp_path / "ortho.tif", "--out", tmp_path)
    (unit,) = (feature["properties"] for feature in read_features(tmp_path / "units.geojson"))
    length_m, table_path = sum(crack.length_m for crack in SCENE.true_cracks), tmp_path / "field.csv"
    header = "unit,distress,severity,quantity\n"
    table_path.write_text(f"{header}{unit['unit']},L&T cracking,M,{2 * length_m}\n,alligator,M,2\n")
    (result,) = evaluate_against_inspections(tmp_path, table_path, is_us_units=False).units
    assert result.classes["linear, m"].metrics.mei == pytest.approx(0.5, abs=0.03)
    assert result.classes["alligator, m2"].metrics.mei == 1
    assert result.pci_error == pytest.approx(unit["pci"] / result.true_pci - 1)
    assert result.pci_error > 0

    (curves_path := tmp_path / "curves.csv").write_text(
        "standard,surface,distress,severity,density_percent,deduct\n"
        "D5340,asphalt,alligator,M,0.1,90\nD5340,asphalt,alligator,M,100,95\n"
    )
    api.report(tmp_path, curves=curves_path)
    assert (
        evaluate_against_inspections(tmp_path, table_path, is_us_units=False).units[0].true_pci < 10 < result.true_pci
    )

    table_path.write_text(f"{header}Elsewhere,alligator,M,2\n")
    with pytest.raises(PavescoutError, match="no unit Elsewhere"):
        evaluate_against_inspections(tmp_path, table_path, is_us_units=False)
