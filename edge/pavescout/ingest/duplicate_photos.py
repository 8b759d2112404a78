"""Detect photos that repeat an exposure with different tags, such as a ground station's geotagged copies."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from pavescout.arrays import Array
from pavescout.errors import UnreadableImageError
from pavescout.ingest.image_records import is_file_rejected
from pavescout.ingest.metadata import read_metadata
from pavescout.ingest.photos import decode_photo
from pavescout.storage.records.images import Image


@dataclass(frozen=True)
class DuplicateDetectionParameters:
    thumbnail_size_px: int = 128
    min_correlation: float = 0.9
    """Of the thumbnails' Laplacians. Recompression keeps it above this, and a shift of one pixel does not."""


_PARAMETERS = DuplicateDetectionParameters()


def find_duplicate_photos(images_by_path: Mapping[Path, Image], has_flight_log: bool) -> list[Image]:
    """Return all but one of the images of each exposure.

    An image with a pose is kept. Otherwise the geotagged copy is kept, unless `has_flight_log`: the log then
    supplies the position, and the original has not been recompressed.
    """
    groups: dict[Hashable, dict[Path, Image]] = defaultdict(dict)
    for path, image in images_by_path.items():
        if not (image.georeference or is_file_rejected(image)):
            groups[_make_exposure_key(path, image)][path] = image
    candidate_groups = (group for group in groups.values() if len(group) > 1)
    return [image for group in candidate_groups for image in _find_duplicates_in_group(group, has_flight_log)]


def _make_exposure_key(path: Path, image: Image) -> Hashable:
    """Return a key that copies share. A time in whole seconds is not unique, so the file's number is added to it."""
    time_s = image.camera_time.seconds if image.camera_time else 0
    return image.width, image.height, time_s, None if time_s % 1 else tuple(re.findall(r"\d+", path.stem))


def _find_duplicates_in_group(group: dict[Path, Image], has_flight_log: bool) -> list[Image]:
    def compute_priority(path: Path) -> tuple[bool, ...]:
        image, has_position = group[path], read_metadata(path).geotag is not None
        return image.capture_time is not None, image.pose is not None, has_position != has_flight_log

    duplicates: list[Image] = []
    descriptors: list[Array] = []
    for path in sorted(group, key=compute_priority, reverse=True):
        try:
            descriptor = _compute_descriptor(path)
        except UnreadableImageError:  # The analysis reports it.
            continue
        if any(descriptor @ other > _PARAMETERS.min_correlation for other in descriptors):
            duplicates.append(group[path])
        else:
            descriptors.append(descriptor)
    return duplicates


def _compute_descriptor(path: Path) -> Array:
    """Return the unit vector of the thumbnail's Laplacian, which excludes the vignetting that all photos share."""
    size = (_PARAMETERS.thumbnail_size_px,) * 2
    thumbnail = cv2.resize(decode_photo(path, cv2.IMREAD_GRAYSCALE), size, interpolation=cv2.INTER_AREA)
    laplacian = cv2.Laplacian(thumbnail, cv2.CV_32F).ravel()
    return np.asarray(laplacian / (np.linalg.norm(laplacian) or 1))
