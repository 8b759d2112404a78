"""Derive a survey's coverage verdict."""

from dataclasses import replace

import msgspec
import numpy as np
import shapely

from pavescout.flight.coverage import Coverage
from pavescout.flight.verdict import (
    PARAMETERS,
    CoverageVerdict,
    SurveyState,
    evaluate_coverage,
    format_photo_count,
    is_acceptable_photo,
    is_gsd_too_coarse,
)
from pavescout.geometry.polygons import union_polygons
from pavescout.geometry.pose import make_rotation, to_quaternion
from pavescout.geometry.projection import MAX_PROJECTION_RADIUS_M, LocalProjection
from pavescout.geometry.views import ImageView, PhotoView
from pavescout.inventory.build import AssignedRegion, compute_scored_region
from pavescout.inventory.derive import derive_assigned_regions
from pavescout.pose.alignment.pair_selection import select_image_pairs
from pavescout.pose.alignment.unaligned import find_unaligned_photos
from pavescout.pose.image_layout import ImageLayout, load_image_layout
from pavescout.pose.placement import GeoreferencedImage, georeference_images, project_sections, project_site
from pavescout.storage.records.images import Image, ImageStatus
from pavescout.storage.survey import Survey

_MIN_OBLIQUE_TILT_DEG, _MIN_AIRBORNE_HEIGHT_M = 20, 2
_MAX_LISTED_NAMES = 3


def evaluate_survey_coverage(
    survey: Survey,
    layout: ImageLayout | None = None,
    regions: list[AssignedRegion] | None = None,
    is_processing: bool = False,
) -> tuple[CoverageVerdict, Coverage] | None:
    """Return the verdict that every output shows and its coverage, or None if the survey has no flight photos.

    `layout` and `regions` are derived if omitted. `is_processing` marks daemon work that the database does not show.
    """
    projection, settings, layout = survey.load_projection(), survey.load_settings(), layout or load_image_layout(survey)
    photos = [photo for photo in layout.georeferenced_images if photo.image.pose]
    photos.sort(key=lambda photo: (photo.image.flight or 0, photo.image.sort_time, photo.image.name))
    latest_flights = survey.get_latest_flights()
    recorders = {image.recorder for image in layout.images if image.recorder} | set(latest_flights)
    if not photos and (any(image.georeference for image in layout.images) or not (projection or recorders)):
        return None
    regions = derive_assigned_regions(survey, layout) if regions is None else regions
    unaligned_reasons, status_counts = find_unaligned_photos(survey), survey.count_images_by_status()
    unaligned_images = [image for image in layout.images if image.id in unaligned_reasons]
    unaligned_photos, sections = [], []
    if projection:
        unaligned_photos = georeference_images(unaligned_images, projection, layout.adjusted_poses, {})
        sections = [section.shape for section in project_sections(projection, layout.site_sections)]
    waiting_count = status_counts[ImageStatus.WAITING]
    state = SurveyState(
        has_landed=all(recorder in latest_flights and latest_flights[recorder].landed for recorder in recorders),
        is_processing=is_processing or waiting_count > 0 or _is_alignment_outstanding(photos, unaligned_reasons),
        waiting_count=waiting_count,
        unreadable_count=sum(image.status is ImageStatus.UNREADABLE and not image.pose for image in layout.images),
        missed_trigger_count=len(survey.load_missed_triggers()),
        unaligned_count=len(unaligned_reasons),
        unaligned_ground=union_polygons([photo.view.footprint for photo in unaligned_photos]),
        pavement_m2=sum(region.pavement_m2 for region in regions),
        sections=sections,
    )

    coverage = Coverage(project_site(projection, layout.site_sections) if projection else None)
    if projection and not coverage.has_site:
        coverage.add_shots([(photo.view, False, photo.image.flight) for photo in photos])
        coverage.add_missed_shots(_list_missed_views(survey, layout, photos, projection))
    coverage.covered_area = compute_scored_region(
        regions, lambda region: region.image.id in unaligned_reasons or is_gsd_too_coarse(region.view.gsd_m, settings)
    )
    usable_photos = [
        photo for photo in photos if is_acceptable_photo(photo, settings) and photo.image.id not in unaligned_reasons
    ]
    if state.is_processing:
        coverage.add_pending([photo.view for photo in usable_photos])

    verdict = evaluate_coverage(coverage, photos, settings, status_counts[ImageStatus.UNLOCATED], state)
    cautions = _describe_unaligned_photos(layout.images, unaligned_reasons)
    cautions += _describe_missing_files(survey, usable_photos, verdict)
    return replace(verdict, cautions=cautions), coverage


def _is_alignment_outstanding(photos: list[GeoreferencedImage], unaligned_reasons: dict[str, str]) -> bool:
    usable_photos = [photo for photo in photos if photo.image.status is ImageStatus.DONE and not photo.is_degraded]
    if all(photo.adjusted_pose or photo.image.id in unaligned_reasons for photo in usable_photos):
        return False
    return bool(select_image_pairs([photo.view for photo in usable_photos if isinstance(photo.view, PhotoView)]))


def _list_missed_views(
    survey: Survey, layout: ImageLayout, photos: list[GeoreferencedImage], projection: LocalProjection
) -> list[ImageView]:
    """Return the nadir views that were lost to triggers with no photo, or to a raised camera."""
    if not (photos and isinstance(view := photos[0].view, PhotoView)):
        return []
    oblique_poses = []
    for image in layout.images:
        adjusted_pose = layout.adjusted_poses.get(image.id)
        pose = adjusted_pose.pose if adjusted_pose else image.pose
        if (
            image.status is ImageStatus.EXCLUDED
            and pose
            and pose.tilt_deg > _MIN_OBLIQUE_TILT_DEG
            and pose.height_m > _MIN_AIRBORNE_HEIGHT_M
            and projection.compute_distance_m(pose.longitude, pose.latitude) < MAX_PROJECTION_RADIUS_M
        ):
            north, east, _ = pose.rotation.apply([0, 1, 0])
            nadir_rotation = make_rotation(np.degrees(np.arctan2(east, north)) - 90, -90, 0)
            oblique_poses.append(msgspec.structs.replace(pose, quaternion=to_quaternion(nadir_rotation)))
    if len(oblique_poses) <= PARAMETERS.tolerated_photo_count:
        oblique_poses = []
    missed_poses = survey.load_missed_triggers() + oblique_poses
    return [PhotoView.from_pose(view.intrinsics, pose, projection) for pose in missed_poses]


def _describe_unaligned_photos(images: list[Image], unaligned_reasons: dict[str, str]) -> list[str]:
    cautions = []
    for reason in sorted(set(unaligned_reasons.values())):
        names = sorted(image.name for image in images if unaligned_reasons.get(image.id) == reason)
        listed_names = ", ".join(names[:_MAX_LISTED_NAMES] + ["..."] * (len(names) > _MAX_LISTED_NAMES))
        cautions.append(
            f"{format_photo_count(len(names))} did not align, so cracks there may be misplaced or "
            f"counted twice ({listed_names}): {reason}."
        )
    return cautions


def _describe_missing_files(survey: Survey, photos: list[GeoreferencedImage], verdict: CoverageVerdict) -> list[str]:
    if verdict.refly_pattern is None:
        return []
    shapely.prepare(gaps := verdict.gaps.buffer(-0.25))
    paths = [survey.get_image_path(photo.image) for photo in photos if gaps.intersects(photo.view.footprint)]
    if not (missing_paths := [path for path in paths if not path.is_file()]):
        return []
    return [
        f"Some unassessed ground is in {format_photo_count(len(missing_paths))} that cannot be "
        f"found, such as {missing_paths[0]}. Before flying again, sync the photos, or run "
        "`pavescout process` on their new directory with the same --out."
    ]
