"""Load a survey's images together with their placement."""

from dataclasses import dataclass

from pavescout.ingest.image_quality import load_image_qualities
from pavescout.pose.alignment.unaligned import find_superseded_photos
from pavescout.pose.placement import GeoreferencedImage, georeference_images
from pavescout.storage.records.alignment import AdjustedPose
from pavescout.storage.records.images import Image, ImageStatus
from pavescout.storage.records.site import Section
from pavescout.storage.survey import Survey


@dataclass(frozen=True)
class ImageLayout:
    images: list[Image]
    adjusted_poses: dict[str, AdjustedPose]
    georeferenced_images: list[GeoreferencedImage]
    site_sections: list[Section]  # in longitude and latitude


def load_image_layout(survey: Survey) -> ImageLayout:
    images, projection = survey.load_images(), survey.load_projection()
    adjusted_poses = survey.alignment.load_best_poses()
    located_images = [image for image in images if image.georeference or image.status is not ImageStatus.UNLOCATED]
    included_images = [image for image in located_images if image.status is not ImageStatus.EXCLUDED]
    qualities = load_image_qualities(survey, included_images)
    candidates = georeference_images(included_images, projection, adjusted_poses, qualities) if projection else []
    superseded = find_superseded_photos(survey)
    georeferenced_images = [item for item in candidates if item.image.id not in superseded]
    return ImageLayout(images, adjusted_poses, georeferenced_images, survey.load_sections())
