"""Tests of whether imagery belongs to a survey, which holds one site's pavement at one date."""

import numpy as np
import shapely

from pavescout.errors import PavescoutError
from pavescout.geometry.projection import MAX_PROJECTION_RADIUS_M, LocalProjection
from pavescout.pose.placement import get_image_position, project_site
from pavescout.storage.records.dates import format_visit_dates, group_by_visit
from pavescout.storage.records.images import Image, ImageStatus
from pavescout.storage.records.site import Section

MAX_SITE_GAP_M = 5000
"""Longer than a runway, so that flights at opposite ends of an airfield are at one site."""

_REMEDY = "Use another directory or, if it belongs to this survey, give --same-survey"


def is_located(image: Image) -> bool:
    """Return whether `image` has a position and may contribute results."""
    is_rejected = image.status in (ImageStatus.EXCLUDED, ImageStatus.UNREADABLE)
    return bool(image.pose or image.georeference) and not is_rejected


def list_positions(images: list[Image]) -> list[tuple[float, float]]:
    return [position for image in images if (position := get_image_position(image))]


def is_other_site(positions: list[tuple[float, float]], images: list[Image], sections: list[Section]) -> bool:
    """Return whether all `positions` are over `MAX_SITE_GAP_M` from the `images` and the `sections` near them."""
    if not (positions and (image_positions := list_positions(images))):
        return False
    projection = LocalProjection(*image_positions[0])
    positions = [p for p in positions if projection.compute_distance_m(*p) < 2 * MAX_PROJECTION_RADIUS_M]
    if not positions:
        return True
    extent = shapely.multipoints(projection.to_metres(np.array(image_positions)))
    if (site := project_site(projection, sections)) and site.dwithin(extent, MAX_SITE_GAP_M):
        extent = shapely.GeometryCollection([extent, site])
    return not extent.dwithin(shapely.multipoints(projection.to_metres(np.array(positions))), MAX_SITE_GAP_M)


def reject_other_site(stored_images: list[Image], new_images: list[Image], sections: list[Section]) -> None:
    if is_other_site(list_positions(new_images), stored_images, sections):
        raise PavescoutError(
            f"The imagery of {format_visit_dates(new_images)} is over {MAX_SITE_GAP_M // 1000} km from the survey of "
            f"{format_visit_dates(stored_images)}, so nothing was added. {_REMEDY}."
        )


def reject_other_date(stored_images: list[Image], new_images: list[Image]) -> None:
    """Raise if `new_images` add a visit to the survey. The images of a new survey must be of one visit."""
    visits, stored_ids = group_by_visit([*stored_images, *new_images]), {image.id for image in stored_images}
    added_images = [image for visit in visits if stored_ids.isdisjoint(i.id for i in visit) for image in visit]
    if len(visits) < 2 or not added_images:
        return
    if not group_by_visit(stored_images):
        raise PavescoutError(
            f"The imagery is of {format_visit_dates(added_images)}, and a survey is of one date, so nothing was added. "
            "Process each date into its own directory or, to let the newest view of each area count, give "
            "--same-survey."
        )
    hint = " If the orthophoto's date is wrong, give --date." * any(image.georeference for image in added_images)
    raise PavescoutError(
        f"The survey is of {format_visit_dates(stored_images)} and the new imagery is of "
        f"{format_visit_dates(added_images)}, so nothing was added. {_REMEDY}: the newest view of each area then "
        f"counts.{hint}"
    )
