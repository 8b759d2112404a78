"""Arrows, crossings, stop lines and lines at a real junction that no model saw, through `process`."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import shapely
from PIL import Image

from benchmarks.common import make_temporary_directory, read_features, run_pavescout
from pavescout.geometry.polygons import extract_polygons
from pavescout.inference.detection import Detection
from pavescout.markings.buffered_polylines import split_into_segments
from pavescout.markings.metrics import MarkingMetrics
from pavescout.storage.records.findings import ARROW_CATEGORIES
from pavescout_models.markings.dataset import read_outlines

GSD_MM = 48
SCORED_CATEGORIES = (*ARROW_CATEGORIES, "crosswalk", "stop_line")
OUTLINES = Path(__file__).with_name("marking-outlines.csv")
LINES = Path(__file__).with_name("marking-lines.csv")  # every line's centreline, in square windows drawn at random
LINE_TOLERANCE_M = 0.2
WINDOW_MARGIN_M = 0.3


def to_metric_polygon(rings):
    polygons = [shapely.Polygon(np.multiply(ring, GSD_MM / 1000)) for ring in rings]
    return extract_polygons(shapely.make_valid(shapely.MultiPolygon(polygons)))


def detect_markings(image):
    with make_temporary_directory() as survey_directory:
        run_pavescout("process", image, "--gsd", GSD_MM, "--out", survey_directory)
        markings = [feature["properties"] for feature in read_features(survey_directory / "markings.geojson")]
    return [
        Detection(marking["category"], marking["confidence"], to_metric_polygon(marking["pixels"]))
        for marking in markings
    ]


def count_line_matches(detections, labels, line_labels, size):
    """Count the dashes and segments in the windows, and those that lie mostly on one of the other side.

    Lines are three pixels wide, too narrow for a box's IoU. Those on a crosswalk or a stop line are not scored.
    """
    paths = [(label.name, (label.rings[0] * size - 0.5) * GSD_MM / 1000) for label in line_labels]
    windows = [shapely.Polygon(path).buffer(-WINDOW_MARGIN_M) for name, path in paths if name == "window"]
    bars = [label.outline for label in labels if label.category in ("crosswalk", "stop_line")]
    region = shapely.union_all(windows) - shapely.union_all(bars).buffer(LINE_TOLERANCE_M)
    truth = [shapely.LineString(part) for name, path in paths if name == "line" for part in split_into_segments(path)]
    found = [detection.outline for detection in detections if detection.category == "line"]
    near_truth, near_found = (shapely.union_all(shapely.buffer(shapes, LINE_TOLERANCE_M)) for shapes in (truth, found))
    counts = Counter()
    for name, shapes, measure, matches in (
        ("true", truth, shapely.length, near_found),
        ("found", found, shapely.area, near_truth),
    ):
        parts = shapely.intersection(shapes, region)
        parts = parts[measure(parts) > measure(shapes) / 2]
        counts[name] = len(parts)
        counts[f"matched {name}"] = int(np.sum(measure(shapely.intersection(parts, matches)) > measure(parts) / 2))
    return counts


def format_counts(name, counts):
    precision, recall = counts["matched found"] / counts["found"], counts["matched true"] / counts["true"]
    f1 = 2 * precision * recall / (precision + recall)
    return f"{name:12}{counts['true']:4}{counts['found']:7}{precision:11.3f}{recall:8.3f}{f1:7.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data_directory, metrics, line_counts = parser.parse_args().data, MarkingMetrics(), Counter()
    line_labels = {image.path: image.shapes for image in read_outlines(data_directory, LINES)}
    for image in read_outlines(data_directory, OUTLINES):
        with Image.open(image.path) as file:
            size = np.array(file.size)
        labels = [Detection(label.name, 1, to_metric_polygon([label.rings[0] * size - 0.5])) for label in image.shapes]
        ignored = shapely.union_all([label.outline for label in labels if label.category == "ignore"])
        truth = [label for label in labels if label.category in SCORED_CATEGORIES]
        detections = detect_markings(image.path)
        metrics.add_scene([found for found in detections if found.category in SCORED_CATEGORIES], truth, ignored)
        line_counts += count_line_matches(detections, labels, line_labels[image.path], size)
    print(f"{'':12}true  found  precision  recall     F1  mAP50  mAP50-95")
    groups = {"arrows": ARROW_CATEGORIES, "crosswalk": ["crosswalk"], "stop_line": ["stop_line"]}
    for name, categories in (groups | {"no lines": SCORED_CATEGORIES}).items():
        score = metrics.compute_detection_score(*categories)
        rates = f"{score.precision:11.3f}{score.recall:8.3f}{score.f1:7.3f}{score.ap50:7.3f}{score.ap50_95:10.3f}"
        print(f"{name:12}{score.true:4}{score.found:7}{rates}")
    print(format_counts("lines", line_counts))
    matched = dict.fromkeys(("matched true", "matched found"), score.true_positive_count)
    print(format_counts("with lines", line_counts + Counter(true=score.true, found=score.found, **matched)))


if __name__ == "__main__":
    main()
