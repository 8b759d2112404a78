"""Custom YOLO models, tested with a nano model that Ultralytics trains on bars and exports in each layout."""

import shutil
from itertools import product
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import shapely

from benchmarks.common import read_features, run_pavescout
from benchmarks.peer import HEADS, LAYOUTS, PEER_DIRECTORY, TILE_SIZE_PX, compute_box_corners, run_peer
from pavescout.errors import PavescoutError
from pavescout.inference.backend import OnnxRuntimeBackend
from pavescout.inference.backend_divergence import MAX_DIVERGENCE, compute_divergence
from pavescout.inference.introspection import ManifestHints, infer_manifest
from pavescout.inference.model_loading import OnnxModel
from pavescout.inference.networks import Network
from pavescout.inference.yolo import detect_objects
from pavescout.inference.yolo.decode import decode_instances
from pavescout_export.export import convert_model
from pavescout_export.rounding import emulate_fp16_rounding
from tests.support.requirements import require_or_skip


@pytest.fixture(scope="module")
def nano_directory(tmp_path_factory):
    require_or_skip((PEER_DIRECTORY / "ultralytics").is_dir(), "Ultralytics is not installed as a peer")
    run_peer("nano", directory := tmp_path_factory.mktemp("nano"))
    return directory


def load_detector(path):
    manifest, _ = infer_manifest(path, ManifestHints("marking_detection", (5, 5), {}))
    return OnnxModel(manifest, path.read_bytes())


@pytest.mark.parametrize(("task", "layout"), list(product(HEADS, LAYOUTS)))
def test_boxes_and_masks_match_ultralytics(nano_directory, task, layout):
    model = load_detector(nano_directory / f"{task}_{layout}.onnx")
    manifest, expected = model.manifest, np.load(nano_directory / f"{task}_{layout}.npz")
    assert (manifest.output.kind, manifest.output.end_to_end) == (task, layout != "raw")
    box_errors, mask_ious = [], []
    for index, outputs in enumerate(OnnxRuntimeBackend(model).run_tiles(np.load(nano_directory / "tiles.npy"))):
        instances = decode_instances(outputs, manifest, manifest.threshold)
        classes = [manifest.classes[int(class_index)] for class_index in expected[f"classes{index}"]]
        assert [instance.category for instance in instances] == classes
        assert [instance.confidence for instance in instances] == pytest.approx(expected[f"scores{index}"], abs=1e-4)
        for instance, box in zip(instances, expected[f"boxes{index}"], strict=True):
            corner_distances = np.abs(instance.corners[:, None] - box.reshape(-1, 2)).max(axis=2)
            box_errors.append(corner_distances.min(axis=0).max())
        for instance, mask in zip(instances, expected[f"masks{index}"] > 0, strict=task == "segment"):
            tile_mask = np.zeros((TILE_SIZE_PX, TILE_SIZE_PX), bool)
            tile_mask[instance.box.slices] = instance.mask
            mask_ious.append((tile_mask & mask).sum() / (tile_mask | mask).sum())
    print(f"{len(box_errors)} objects, {max(box_errors):.6f} px, IoU {min(mask_ious, default='-')}")
    assert len(box_errors) >= 15
    assert max(box_errors) < 1
    assert min(mask_ious, default=1) >= 0.98


def render_bars(boxes, size):
    pixels = np.random.default_rng(2).normal(120, 8, (*size[::-1], 3)).astype(np.uint8)
    for box in boxes:
        cv2.fillConvexPoly(pixels, compute_box_corners(box), (30, 30, 30))
    return pixels


@pytest.mark.parametrize("task", HEADS)
def test_objects_on_tile_seams_are_detected_once_and_complete(nano_directory, task):
    # Tiles start at 0, 72 and 144: these lie on a seam, on a corner, and within an overlap.
    boxes = [(84, 30, 46, 12, 0), (156, 156, 44, 12, 0), (30, 84, 40, 12, 0)]
    model = load_detector(nano_directory / f"{task}_raw.onnx")
    network = Network(model.manifest, OnnxRuntimeBackend(model))
    detections = detect_objects(network, render_bars(boxes, (240, 240)))
    assert len(detections) == len(boxes)
    for true_outline in (shapely.Polygon(compute_box_corners(box)) for box in boxes):
        assert max((detection.outline & true_outline).area for detection in detections) > 0.7 * true_outline.area


@pytest.mark.parametrize("name", ["segment_raw", "obb_end_to_end"])
@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_lower_precision_model_agrees_with_fp32(nano_directory, name, precision):
    model, tiles = load_detector(nano_directory / f"{name}.onnx"), list(np.load(nano_directory / "tiles.npy"))
    converted_model = convert_model(model, precision, tiles[:6], "lower.onnx")
    assert len(converted_model.onnx) < 0.8 * len(model.onnx)
    backends = map(OnnxRuntimeBackend, (model, emulate_fp16_rounding(converted_model)))
    assert compute_divergence(*backends, model.manifest, tiles[6:]) < MAX_DIVERGENCE[precision]


def test_swap_of_near_equal_candidates_is_not_divergence(nano_directory):
    def make_backend(first_score, second_score):
        rows = np.float32([[40, 40, 50, 20, first_score, 0], [42, 41, 50, 20, second_score, 0]])
        return SimpleNamespace(run_tiles=lambda tiles: [[rows.T]])

    manifest, reference_backend = load_detector(nano_directory / "detect_raw.onnx").manifest, make_backend(0.801, 0.8)
    assert compute_divergence(reference_backend, make_backend(0.8, 0.801), manifest, []) < 0.005
    assert compute_divergence(reference_backend, make_backend(0.6, 0.6), manifest, []) == pytest.approx(0.25, abs=0.01)


def test_yolo_segmenter_measures_cracks_on_pavement_only(nano_directory, tmp_path):
    onnx_path = shutil.copy(nano_directory / "segment_raw.onnx", tmp_path / "My cracks.onnx")
    result = run_pavescout("manifest", onnx_path, "--for", "cracks", "--gsd", 5, "--class", "Sealed=ignore")
    assert "longitudinal -> open" in result.stdout
    dashes = [(x, 150, 50, 11, 0) for x in range(60, 341, 40)]  # one crack, 330 pixels long
    pixels = render_bars(dashes, (800, 300))
    pixels[:, 420:] = np.random.default_rng(0).normal((70, 120, 45), 18, (300, 380, 3)).clip(0, 255)
    cv2.imwrite(str(tmp_path / "photo.png"), pixels[..., ::-1])
    manifest_path = tmp_path / "My cracks.json"
    run_pavescout("process", tmp_path / "photo.png", "--gsd", 5, "--model", manifest_path, "--out", tmp_path)
    cracks = [feature["properties"] for feature in read_features(tmp_path / "cracks.geojson")]
    assert sum(crack["length_m"] for crack in cracks) == pytest.approx(1.65, rel=0.12)
    (unit,) = read_features(tmp_path / "units.geojson")
    assert unit["properties"]["area_m2"] == pytest.approx(420 * 300 * 0.005**2, rel=0.15)


def test_bgr_input_is_rejected_for_yolo_model(nano_directory):
    with pytest.raises(PavescoutError, match="Leave out --bgr"):
        infer_manifest(nano_directory / "detect_raw.onnx", ManifestHints("marking_detection", (5, 5), {}, is_bgr=True))


def test_box_model_is_rejected_for_crack_segmentation(nano_directory):
    with pytest.raises(PavescoutError, match="boxes give no crack lengths"):
        infer_manifest(nano_directory / "detect_raw.onnx", ManifestHints("crack_segmentation", (5, 5), {}))
