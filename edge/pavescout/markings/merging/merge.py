"""The entry points for merging markings across views."""

import shapely

from pavescout.markings.merging.areas import merge_area_markings
from pavescout.markings.merging.fragments import ViewMarkings, project_marking
from pavescout.markings.merging.lines import merge_line_markings
from pavescout.markings.plausibility import select_plausible_markings
from pavescout.pose.placement import AssignedObservation
from pavescout.storage.records.findings import Marking


def merge_markings(assignments: list[AssignedObservation], site: shapely.Geometry | None) -> list[Marking]:
    views = [
        ViewMarkings(image.georeferenced.view, region, image.observation.markings, image.georeferenced.is_degraded)
        for image, region in assignments
    ]
    return merge_view_markings(views, site)


def merge_view_markings(views: list[ViewMarkings], site: shapely.Geometry | None) -> list[Marking]:
    fragments = [
        project_marking(observation, view, view_index)
        for view_index, view in enumerate(views)
        for observation in view.markings
    ]
    area_fragments = [fragment for fragment in fragments if fragment.centreline is None and fragment.assigned_part]
    areas = list(merge_area_markings(area_fragments))
    lines = merge_line_markings(fragments, [view.region for view in views], areas)
    markings = [marking for marking in (*areas, *lines) if site is None or site.intersects(marking.outline)]
    return sorted(select_plausible_markings(markings), key=lambda marking: (marking.category, marking.outline.bounds))
