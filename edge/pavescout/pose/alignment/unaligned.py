"""Photos that should have aligned and did not, derived from the stored alignment results."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import shapely

from pavescout.geometry.views import PhotoView
from pavescout.ingest.image_quality import load_image_qualities
from pavescout.storage.records.alignment import AdjustedPose
from pavescout.storage.records.images import Image, ImageStatus
from pavescout.storage.survey import Survey


@dataclass(frozen=True)
class UnalignedParameters:
    min_feature_count: int = 500
    min_contrast: float = 0.4  # In grey levels. A photo with less contrast or fewer features shows smooth pavement.
    min_overlap_ratio: float = 0.3  # Textured photos whose footprints overlap by this fraction should match.


_PARAMETERS = UnalignedParameters()
_NO_MATCH_REASON = (
    "it does not match the photos that overlap it, so its position is unconfirmed; check its "
    "geotag, or fly that ground again"
)
_FAILURE_REASON = (
    "the survey's adjustment {}, so its position is unconfirmed; run `pavescout report` again, "
    "with a higher timeout_s under [analysis] if it timed out"
)


def find_unaligned_photos(survey: Survey) -> dict[str, str]:
    """Return the reason, by image ID, for each textured, overlapping photo that kept its prior pose.

    This includes the photos of a failed adjustment, unless an earlier one aligned them. It excludes degraded photos
    and photos that await alignment.
    """
    photos, poses = _load_located_photos(survey), survey.alignment.load_best_poses()
    reasons = {photo.id: _NO_MATCH_REASON for photo, _ in _find_unmatched(survey, photos, poses)}
    failures = survey.alignment.load_adjustment_failures()
    return reasons | {
        photo.id: _FAILURE_REASON.format(failures[photo.id])
        for photo in photos
        if photo.id in failures and (photo.id not in poses or poses[photo.id].quality == "prior")
    }


def find_superseded_photos(survey: Survey) -> set[str]:
    """Return the IDs of unaligned photos that overlap aligned ones.

    They must be assigned no ground: their prior footprint may duplicate ground that their neighbours already count.
    """
    unmatched = _find_unmatched(survey, _load_located_photos(survey), survey.alignment.load_best_poses())
    return {photo.id for photo, overlaps_aligned in unmatched if overlaps_aligned}


def _load_located_photos(survey: Survey) -> list[Image]:
    photos = survey.load_images(ImageStatus.WAITING, ImageStatus.DONE)
    return [photo for photo in photos if photo.pose and photo.intrinsics]


def _find_unmatched(
    survey: Survey, photos: list[Image], poses: dict[str, AdjustedPose]
) -> Iterator[tuple[Image, bool]]:
    """Yield each textured photo that matched no textured neighbour, and whether any such neighbour is aligned."""
    if all(pose.quality != "prior" for pose in poses.values()):
        return
    projection, qualities = survey.load_projection(), load_image_qualities(survey, photos)
    if projection is None:
        return
    photos = [photo for photo in photos if photo.id in poses and photo.id in qualities]
    photos = [photo for photo in photos if not qualities[photo.id].fault]
    photo_poses = [poses[photo.id] for photo in photos]
    footprints = [PhotoView.from_pose(pose.intrinsics, pose.pose, projection).footprint for pose in photo_poses]
    tree = shapely.STRtree(footprints)

    @cache
    def is_textured(index: int) -> bool:
        features = survey.alignment.load_features(photos[index])
        if features is None or len(features.points) < _PARAMETERS.min_feature_count:
            return False
        return features.contrast is None or features.contrast >= _PARAMETERS.min_contrast

    for index, footprint in enumerate(footprints):
        if photo_poses[index].quality != "prior" or not is_textured(index):
            continue
        min_area_m2 = _PARAMETERS.min_overlap_ratio * footprint.area
        candidates = (neighbour for neighbour in tree.query(footprint).tolist() if neighbour != index)
        overlapping = (neighbour for neighbour in candidates if (footprint & footprints[neighbour]).area > min_area_m2)
        if neighbours := list(filter(is_textured, overlapping)):
            yield photos[index], any(photo_poses[neighbour].quality != "prior" for neighbour in neighbours)
