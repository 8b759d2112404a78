"""Placement of images: on the ground, or in a grid if they have no position."""

from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
import shapely

from pavescout.geometry.polygons import EMPTY_POLYGON, extract_polygons, subtract_polygons, union_polygons
from pavescout.geometry.projection import MAX_PROJECTION_RADIUS_M, LocalProjection
from pavescout.geometry.views import AffineView, ImageView, OrthophotoView, PhotoView
from pavescout.geometry.warp import WarpedView
from pavescout.storage.records.alignment import AdjustedPose
from pavescout.storage.records.analysis import AnalysisTask, Observation
from pavescout.storage.records.dates import group_by_visit
from pavescout.storage.records.images import Image, ImageQuality
from pavescout.storage.records.site import Section

_GRID_GAP_M = 1.5


@dataclass(frozen=True)
class GeoreferencedImage:
    image: Image
    view: ImageView
    adjusted_pose: AdjustedPose | None = None
    image_quality: ImageQuality | None = None
    age_rank: int = 0  # the number of later visits in the survey

    @property
    def is_degraded(self) -> bool:
        return bool(self.image_quality and self.image_quality.fault)

    @property
    def pose_quality(self) -> str:
        return self.adjusted_pose.quality if self.adjusted_pose else "prior"

    @property
    def priority_rank(self) -> int:
        """The rank for view assignment, lowest first: undegraded images, then the most accurate poses."""
        return 3 * self.is_degraded + ("refined", "aligned", "prior").index(self.pose_quality)


def get_image_position(image: Image) -> tuple[float, float] | None:
    """Return the longitude and latitude of the camera, or of an orthophoto's centre."""
    if image.georeference:
        return image.georeference.to_degrees(image.width / 2, image.height / 2)
    return (image.pose.longitude, image.pose.latitude) if image.pose else None


def georeference_images(
    images: list[Image],
    projection: LocalProjection,
    adjusted_poses: dict[str, AdjustedPose],
    qualities: dict[str, ImageQuality],
) -> list[GeoreferencedImage]:
    visits = group_by_visit(image for image in images if image.pose or image.georeference)
    age_ranks = {image.id: rank for rank, visit in enumerate(reversed(visits)) for image in visit}
    georeferenced = []
    for image in images:
        quality, age_rank = qualities.get(image.id), age_ranks.get(image.id, 0)
        if image.georeference:
            view = OrthophotoView(image.width, image.height, image.georeference, projection)
            georeferenced.append(GeoreferencedImage(image, view, age_rank=age_rank))
        elif adjusted := adjusted_poses.get(image.id):
            photo_view = PhotoView.from_pose(adjusted.intrinsics, adjusted.pose, projection, adjusted.slope)
            photo_view = WarpedView(photo_view, adjusted.shifts) if adjusted.shifts else photo_view
            georeferenced.append(GeoreferencedImage(image, photo_view, adjusted, quality, age_rank))
        elif image.pose and image.intrinsics:
            photo_view = PhotoView.from_pose(image.intrinsics, image.pose, projection)
            georeferenced.append(GeoreferencedImage(image, photo_view, None, quality, age_rank))
    return georeferenced


def arrange_unlocated_images(images: list[Image]) -> list[GeoreferencedImage]:
    """Arrange the images that have a scale but no position in a grid, sorted by name."""
    scaled_images = [(image, image.gsd_m) for image in images if image.gsd_m]
    scaled_images.sort(key=lambda pair: pair[0].name)
    if not scaled_images:
        return []
    pitch = np.max([np.array([image.width, image.height]) * gsd for image, gsd in scaled_images], axis=0)
    columns = int(np.ceil(np.sqrt(len(scaled_images))))
    arranged = []
    for index, (image, gsd) in enumerate(scaled_images):
        x, y = (pitch + _GRID_GAP_M) * divmod(index, columns)[::-1]
        matrix = np.array([[gsd, 0, x], [0, -gsd, -y], [0, 0, 1]])
        arranged.append(GeoreferencedImage(image, AffineView(image.width, image.height, matrix)))
    return arranged


def make_site_projection(sections: list[Section]) -> LocalProjection:
    longitude, latitude = shapely.get_coordinates(sections[0].shape)[0].tolist()
    return LocalProjection(longitude, latitude)


def project_site(projection: LocalProjection, sections: list[Section]) -> shapely.Geometry | None:
    """Return the union of `sections` in metres, or None if there are none."""
    return union_polygons([section.shape for section in project_sections(projection, sections)]) if sections else None


def project_sections(projection: LocalProjection, sections: list[Section]) -> list[Section]:
    """Return `sections` in metres. An overlap is assigned to the earlier section."""
    shapes = [_project_shape(section.shape, projection) for section in sections]
    tree = shapely.STRtree(shapes)
    projected = []
    for index, (section, shape) in enumerate(zip(sections, shapes, strict=True)):
        earlier = [shapes[other] for other in tree.query(shape) if other < index]
        projected.append(msgspec.structs.replace(section, shape=subtract_polygons(shape, union_polygons(earlier))))
    return projected


def _project_shape(shape: shapely.Geometry, projection: LocalProjection) -> shapely.Geometry:
    """Return `shape` in metres, or an empty polygon if it is too far from the origin to project accurately."""
    if projection.compute_distance_m(*shapely.get_coordinates(shape)[0]) > 2 * MAX_PROJECTION_RADIUS_M:
        return EMPTY_POLYGON
    return extract_polygons(shapely.make_valid(shapely.transform(shape, projection.to_metres)))


@dataclass(frozen=True)
class ImageObservation:
    georeferenced: GeoreferencedImage
    task: AnalysisTask
    observation: Observation


class AssignedObservation(NamedTuple):
    image_observation: ImageObservation
    region: shapely.Geometry  # the ground for which this image is the best view
