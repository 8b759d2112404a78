"""Exports reviewed cracks or markings as a directory of images and masks that `pavescout train` reads."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import shapely

from pavescout.arrays import Array, Pixels, Points
from pavescout.atomic_write import write_file_atomically
from pavescout.errors import PavescoutError
from pavescout.geometry.box import Box
from pavescout.geometry.polygons import intersect_polygons, rasterise_polygon, union_polygons
from pavescout.geometry.resize import resize_image
from pavescout.ingest.image_verification import has_original_file
from pavescout.ingest.orthophoto import read_window
from pavescout.ingest.photos import decode_photo
from pavescout.inventory.build import AssignedRegion, Inventory
from pavescout.inventory.findings import get_finding_shape
from pavescout.pci.assessment import Assessment, assess_survey
from pavescout.pose.image_layout import load_image_layout
from pavescout.progress import console, make_progress_bar
from pavescout.report.exports import write_csv
from pavescout.report.mosaic import Mosaic
from pavescout.report.review.training_labels import (
    BACKGROUND_CLASS,
    IGNORE_CLASS,
    LabelExportSpec,
    LabelPolygon,
    generate_label_polygons,
    get_class_name,
)
from pavescout.storage.survey import Survey

_SPLIT_CELL_SIZE_M = 10
_SEARCH_RADIUS_M = 0.3


def export_labels(survey: Survey, output_directory: Path, label_spec: LabelExportSpec) -> int:
    """Write the reviewed findings to `output_directory`, and return the number of images written."""
    if output_directory.exists() and any(output_directory.iterdir()):
        raise PavescoutError(f"{output_directory} is not empty. Give a new directory for the labels.")
    assessments = assess_survey(survey, load_image_layout(survey))
    reviewed = [finding for assessment in assessments for finding in assessment.decisions]
    reviewed_classes = [get_class_name(finding) for finding in reviewed if isinstance(finding, label_spec.finding_type)]
    # IGNORE_CLASS has its own index and not 255, because a mask of only 0 and 255 is read as binary.
    classes = list(dict.fromkeys([BACKGROUND_CLASS, *label_spec.classes, *reviewed_classes, IGNORE_CLASS]))
    rows = []
    with make_progress_bar() as progress:
        for assessment in assessments:
            labelled_regions = _collect_labelled_regions(assessment, label_spec)
            for region, label_polygons in progress.track(labelled_regions, description="Labels"):
                for box, pixels in _generate_examples(survey, region, label_polygons, label_spec):
                    name = f"{region.image.id[:12]}_{box.left}_{box.top}"
                    mask = _rasterise_labels(region, box, pixels, label_polygons, classes)
                    _save_png(output_directory / "images" / f"{name}.png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
                    _save_png(output_directory / "masks" / f"{name}.png", mask)
                    rows.append({"name": name, "group": _format_split_group(assessment.inventory, region, box)})
    if not rows:
        raise PavescoutError(f"No {label_spec.name} has been reviewed yet. Accept or reject some.")
    write_csv(output_directory / "split.csv", rows)
    write_file_atomically(output_directory / "classes.txt", "".join(f"{name}\n" for name in classes).encode())
    return len(rows)


def _format_split_group(inventory: Inventory, region: AssignedRegion, box: Box) -> str:
    """Return the name of the ground cell that contains the centre of `box`.

    Training selects the held-out groups by a hash of this name, so it must not contain the random survey id. Unlocated
    images have no geographic origin; their smallest id, a content hash, identifies the coordinate system instead.
    """
    projection = inventory.projection
    origin = "{:.5f}_{:.5f}".format(*projection.origin) if projection else min(inventory.views)[:12]
    column, row = region.view.to_ground(box.corners).mean(axis=0) // _SPLIT_CELL_SIZE_M
    return f"{origin}_{int(column)}_{int(row)}"


def _collect_labelled_regions(
    assessment: Assessment, label_spec: LabelExportSpec
) -> list[tuple[AssignedRegion, list[LabelPolygon]]]:
    """Return each region that has reviewed findings, with its label polygons.

    Labels are clipped to the assigned region, because findings align exactly only with the image assigned to them.
    """
    candidates = assessment.findings + assessment.rejected
    findings = [finding for finding in candidates if isinstance(finding, label_spec.finding_type)]
    tree, labelled_regions = shapely.STRtree(list(map(get_finding_shape, findings))), []
    for region in assessment.inventory.regions:
        nearby = [findings[index] for index in np.sort(tree.query(region.polygon, "dwithin", _SEARCH_RADIUS_M))]
        if any(finding in assessment.decisions for finding in nearby):
            labels = generate_label_polygons(nearby, assessment.decisions, _get_label_gsd_m(region, label_spec))
            clipped = [LabelPolygon(intersect_polygons(polygon, region.polygon), name) for polygon, name in labels]
            labelled_regions.append((region, clipped))
    return labelled_regions


def _get_label_gsd_m(region: AssignedRegion, label_spec: LabelExportSpec) -> float:
    return min(max(region.view.gsd_m, label_spec.min_gsd_m), label_spec.max_gsd_m)


def _generate_examples(
    survey: Survey, region: AssignedRegion, label_polygons: list[LabelPolygon], label_spec: LabelExportSpec
) -> Iterator[tuple[Box, Pixels]]:
    reviewed_area = union_polygons([polygon for polygon, name in label_polygons if name == BACKGROUND_CLASS])
    reviewed_area = shapely.transform(reviewed_area, region.view.to_pixels)
    scale = region.view.gsd_m / _get_label_gsd_m(region, label_spec)
    boxes = region.task.region.split_into_grid(round(label_spec.window_px / scale))
    boxes = [box for box in boxes if reviewed_area.intersects(shapely.Polygon(box.corners))]
    sizes = [(max(1, round(box.width * scale)), max(1, round(box.height * scale))) for box in boxes]
    return zip(boxes, _read_windows(survey, region, boxes, sizes), strict=True)


def _read_windows(
    survey: Survey, region: AssignedRegion, boxes: list[Box], sizes: list[tuple[int, int]]
) -> list[Pixels]:
    """Read `boxes` at `sizes` from the image file or, if it is missing or replaced, from the stored preview."""
    path, pairs = survey.get_image_path(region.image), zip(boxes, sizes, strict=True)
    is_original = has_original_file(survey, region.image)
    if is_original and region.image.georeference:
        return [resize_image(read_window(path, box, size)[0], size) for box, size in pairs]
    if is_original:
        photo = decode_photo(path, expected_hash=region.image.id)
        return [resize_image(photo[box.slices], size) for box, size in pairs]
    if path.is_file():
        console.print(f"{region.image.name} was replaced by different content; using its stored preview.", markup=False)
    unclipped_region = replace(region, polygon=region.view.project_polygon(shapely.Polygon(region.task.region.corners)))
    mosaic = Mosaic([unclipped_region], survey.load_preview)
    return [resize_image(mosaic.render_window(region.view, box)[0], size) for box, size in pairs]


def _rasterise_labels(
    region: AssignedRegion, box: Box, pixels: Pixels, label_polygons: list[LabelPolygon], classes: list[str]
) -> Array:
    height, width = pixels.shape[:2]
    scale = np.array([width / box.width, height / box.height])

    def map_to_mask(points: Points) -> Points:
        return np.asarray((region.view.to_pixels(points) - box[:2] + 0.5) * scale - 0.5)

    mask = np.full((height, width), classes.index(IGNORE_CLASS), np.uint8)
    for polygon, name in label_polygons:
        if polygon:
            polygon_px = shapely.transform(polygon.segmentize(_SEARCH_RADIUS_M), map_to_mask)
            mask[rasterise_polygon(polygon_px, width, height)] = classes.index(name)
    return mask


def _save_png(path: Path, pixels: Array) -> None:
    write_file_atomically(path, cv2.imencode(".png", pixels)[1].tobytes(), fsync=False)
