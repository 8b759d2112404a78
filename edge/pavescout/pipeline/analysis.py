"""The analysis stage: turns one region's pixels into an observation."""

import shapely

from pavescout.cracks.detection import detect_cracks
from pavescout.geometry.polygons import EMPTY_POLYGON, polygonise_mask
from pavescout.inference.crop import Crop
from pavescout.inference.networks import Networks
from pavescout.jpeg import encode_jpeg
from pavescout.markings.categories import MAX_MARKING_GSD_M
from pavescout.markings.detection.stage import detect_markings
from pavescout.markings.plausibility import select_markings_on_pavement
from pavescout.settings import WearSettings
from pavescout.storage.records.analysis import MAX_CRACK_GSD_M, AnalysisTask, Observation

_PREVIEW_GSD_M = 0.008


def analyse_region(task: AnalysisTask, source_crop: Crop, networks: Networks, wear: WearSettings) -> Observation:
    """Detect cracks and markings. `source_crop` is a whole photo, or an orthophoto window with its margin."""
    crop = source_crop.extract_region(task.region.add_margin(task.margin_px))
    imaged_area = shapely.Polygon(task.region.corners)
    if crop.valid_mask is not None:
        to_image = crop.make_image_transform(crop.valid_mask.shape[::-1])
        imaged_area &= shapely.transform(polygonise_mask(crop.valid_mask), to_image)
    pixel_m = float("inf") if imaged_area.is_empty else max(task.pixel_m)
    markings = detect_markings(task, source_crop, networks, wear) if pixel_m <= MAX_MARKING_GSD_M else []
    if pixel_m > MAX_CRACK_GSD_M:
        return Observation(imaged_area, False, EMPTY_POLYGON, [], [], markings)
    detections = detect_cracks(task, crop, networks["crack_segmentation"])
    markings = select_markings_on_pavement(markings, detections.pavement, imaged_area, pixel_m)
    return Observation(imaged_area, True, markings=markings, **detections._asdict())


def encode_preview(task: AnalysisTask, source_crop: Crop) -> bytes:
    """Return a small JPEG of the region and its margin, so that a report needs no photo files."""
    crop = source_crop.extract_region(task.region.add_margin(task.margin_px))
    size = crop.compute_size(task.pixel_m, max(_PREVIEW_GSD_M, min(task.pixel_m)))
    return encode_jpeg(crop.resize_pixels(size), quality=85)
