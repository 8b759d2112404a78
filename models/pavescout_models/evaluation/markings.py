"""Evaluates the marking models on labelled images, and compares the wear estimators."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import shapely

from pavescout.arrays import Pixels
from pavescout.errors import PavescoutError
from pavescout.geometry.polygons import extract_polygons, polygonise_mask
from pavescout.geometry.views import AffineView
from pavescout.inference.class_names import infer_marking_category
from pavescout.inference.crop import Crop
from pavescout.inference.detection import Detection
from pavescout.inference.networks import Networks, load_networks
from pavescout.markings.categories import get_max_gap_m
from pavescout.markings.detection.stage import detect_markings, segment_markings
from pavescout.markings.merging.fragments import ViewMarkings
from pavescout.markings.merging.merge import merge_view_markings
from pavescout.markings.metrics import MarkingMetrics, MaskScore
from pavescout.markings.wear.estimation import MarkingSample
from pavescout.markings.wear.method_comparison import EstimatorScore, compare_estimators
from pavescout.markings.wear.sampling import sample_marking
from pavescout.progress import make_progress_bar
from pavescout.settings import Settings
from pavescout.storage.records.analysis import AnalysisTask
from pavescout_models.datasets.discovery import read_labelled_images
from pavescout_models.datasets.splits import split_by_scene
from pavescout_models.datasets.types import IGNORE, LabelledImage
from pavescout_models.evaluation.marking_gallery import MarkingErrorTile, render_marking_gallery
from pavescout_models.evaluation.tables import format_markdown_table

_IGNORE_CLASS = "ignore"
_MAX_WEAR_SAMPLES = 200
_DETECTION_KEYS = ("true", "found", "precision", "recall", "f1", "ap50", "ap50_95")
_TABLE_HEADERS = {
    "detection": ("Category", "True", "Found", "Precision", "Recall", "F1", "mAP50", "mAP50-95"),
    "masks": ("Footprints", "IoU", "mIoU", "F1", "MAE"),
    "estimators": ("Estimator", "IAE", "ISE", "Spread with bandwidth", "Spread with erosion"),
}


@dataclass(frozen=True)
class MarkingEvaluation:
    metrics: MarkingMetrics
    has_masks: bool
    estimator_scores: dict[str, EstimatorScore]
    gallery_jpeg: bytes

    def to_dict(self) -> dict[str, dict[str, dict[str, float]]]:
        scores = {name: self.metrics.compute_detection_score(name) for name in self.metrics.categories}
        scores["all"] = self.metrics.compute_detection_score()
        masks = MaskScore(*np.mean(self.metrics.mask_scores or [MaskScore(0, 0, 0, 0)], axis=0).tolist())
        detection = {name: {key: getattr(score, key) for key in _DETECTION_KEYS} for name, score in scores.items()}
        estimators = {name: score._asdict() for name, score in self.estimator_scores.items()}
        mask_scores = {"all": masks._asdict()} if self.has_masks else {}
        return {"detection": detection, "masks": mask_scores, "estimators": estimators}

    def format_tables(self) -> str:
        tables = []
        for title, scores in self.to_dict().items():
            if rows := [[name, *map(_format_metric, values.values())] for name, values in scores.items()]:
                tables.append(format_markdown_table(_TABLE_HEADERS[title], rows))
        return "\n\n".join(tables)


def evaluate_markings(
    data_directory: Path, gsd_mm: float, settings: Settings, held_out_only: bool = False
) -> MarkingEvaluation:
    images = read_labelled_images(data_directory)
    if held_out_only:
        _, images = split_by_scene(images)
    return score_images(images, gsd_mm / 1000, settings)


def score_images(images: list[LabelledImage], gsd_m: float, settings: Settings) -> MarkingEvaluation:
    """Evaluate the models on `images`, for the categories that occur in their labels."""
    categories = {infer_marking_category(name) for image in images for name in get_class_names(image)} - {_IGNORE_CLASS}
    if not categories:
        raise PavescoutError("No image to score has a named marking. Masks need a classes.txt.")
    has_boxes = any(shape.is_box for image in images for shape in image.shapes)
    networks, metrics = load_networks(settings.analysis), MarkingMetrics()
    error_tiles: list[MarkingErrorTile] = []
    samples: list[MarkingSample] = []
    with make_progress_bar() as bar:
        for image in bar.track(images, description="Scoring"):
            pixels = image.read_pixels()
            view = AffineView(pixels.shape[1], pixels.shape[0], np.diag([gsd_m, -gsd_m, 1]))
            task, crop = AnalysisTask("", 0, view.box, view.pixel_m), Crop(view.box, pixels)
            observations = detect_markings(task, crop, networks, settings.wear)
            predictions = [
                Detection(marking.category, marking.confidence, marking.outline)
                for marking in merge_view_markings([ViewMarkings(view, view.footprint, observations)], None)
                if marking.category in categories
            ]
            labels = list(_read_label_detections(image, pixels, view))
            ignored = shapely.union_all([label.outline for label in labels if label.category == _IGNORE_CLASS])
            truth = [label for label in labels if label.category != _IGNORE_CLASS]
            errors = metrics.add_scene(predictions, truth, ignored)
            error_tiles += [MarkingErrorTile.from_detection(kind, marking, pixels, view) for kind, marking in errors]
            if len(samples) < _MAX_WEAR_SAMPLES:
                samples += islice(extract_wear_samples(task, crop, networks), _MAX_WEAR_SAMPLES - len(samples))
    return MarkingEvaluation(metrics, not has_boxes, compare_estimators(samples), render_marking_gallery(error_tiles))


def get_class_names(image: LabelledImage) -> list[str]:
    return [*(shape.name for shape in image.shapes), *(image.mask.classes[1:] if image.mask else ())]


def _read_label_detections(image: LabelledImage, pixels: Pixels, view: AffineView) -> Iterator[Detection]:
    for shape in image.shapes:
        rings = shapely.MultiPolygon([shapely.Polygon(ring) for ring in shape.to_pixel_rings(pixels)])
        if area := view.project_polygon(extract_polygons(shapely.make_valid(rings))):
            yield Detection(infer_marking_category(shape.name), 1, area)
    if image.mask:
        values = image.mask.read_values(pixels)
        for value, name in [*enumerate(image.mask.classes), (IGNORE, _IGNORE_CLASS)][1:]:
            area = view.project_polygon(polygonise_mask(values == value))
            groups = shapely.get_parts(area.buffer(get_max_gap_m(infer_marking_category(name)) / 2))
            for group in filter(None, groups):
                yield Detection(infer_marking_category(name), 1, extract_polygons(area & group))


def extract_wear_samples(task: AnalysisTask, crop: Crop, networks: Networks) -> Iterator[MarkingSample]:
    scene, markings = segment_markings(task, crop, networks)
    return (sample_marking(marking, scene)[0] for marking in markings)


def _format_metric(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.3g}" if value < 0.01 else f"{value:.3f}"
