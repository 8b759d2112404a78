"""Selection of the pixels to analyse. Only this stage selects them, so results do not depend on worker timing."""

from collections import deque
from itertools import islice

import msgspec
import numpy as np

from pavescout.geometry.projection import MAX_PROJECTION_RADIUS_M, LocalProjection
from pavescout.ingest.image_quality import load_image_qualities
from pavescout.ingest.image_verification import find_replaced_ids
from pavescout.inventory.view_assignment import ViewCandidate, assign_regions_to_views
from pavescout.pipeline.regions import (
    SiteBoundary,
    get_centre_and_gsd,
    has_same_scale,
    is_task_satisfied,
    make_in_flight_task,
    make_photo_task,
    make_window_tasks,
)
from pavescout.pose.alignment.unaligned import find_superseded_photos
from pavescout.pose.placement import (
    GeoreferencedImage,
    arrange_unlocated_images,
    georeference_images,
    get_image_position,
    project_site,
)
from pavescout.storage.records.analysis import AnalysisTask
from pavescout.storage.records.images import Image, ImageStatus
from pavescout.storage.survey import Survey

_PHOTO_HISTORY_LENGTH = 2000


def plan_analysis_tasks(survey: Survey, model_sha256: str | None) -> None:
    """Queue the tasks that the survey still needs, and record the images whose tasks cannot run.

    Results that lack `model_sha256` are redone. If it is None, the survey's models are unavailable: none is queued.
    """
    images = survey.load_images(ImageStatus.WAITING, ImageStatus.DONE)
    # A photo may not be synced yet, or have been freed or replaced. It keeps its results and gets no new task.
    blocked_ids = {image.id for image in images if not (model_sha256 and survey.get_image_path(image).is_file())}
    blocked_ids |= find_replaced_ids(survey, images)
    plannable = [image for image in images if image.id not in blocked_ids or survey.load_completed_tasks(image, None)]
    required_tasks = _compute_required_tasks(survey, plannable)
    in_flight_tasks = _compute_in_flight_tasks(survey, plannable)
    with survey.open_transaction():
        survey.clear_queue()
        for image, tasks in sorted(required_tasks, key=lambda entry: entry[0].name):
            if image.id in blocked_ids:
                survey.enqueue_tasks(image, [])
                continue
            completed_tasks = survey.load_completed_tasks(image, model_sha256)
            if in_flight := in_flight_tasks.get(image.id):
                # The result must not depend on how a restart or a late photo changed in-flight planning.
                task = _merge_tasks(in_flight, tasks[0]) if tasks else in_flight
                tasks = [] if completed_tasks.get(0) == task else [task]
            else:
                tasks = [task for task in tasks if not is_task_satisfied(completed_tasks.get(task.part), task)]
            # A stale result enters the inventory even if its task is no longer required.
            current_parts = completed_tasks.keys() | {task.part for task in tasks}
            tasks += [t for part, t in survey.load_completed_tasks(image, None).items() if part not in current_parts]
            survey.enqueue_tasks(image, tasks)
        unanalysed_ids = _find_unanalysed_ids(survey, images, blocked_ids) if blocked_ids else []
        survey.outstanding.update_work(unanalysed_ids=unanalysed_ids, is_config_unavailable=model_sha256 is None)


def _find_unanalysed_ids(survey: Survey, images: list[Image], blocked_ids: set[str]) -> list[str]:
    """Return the `blocked_ids` whose results do not cover their assigned ground. Margins are not required."""
    unanalysed_ids = []
    for image, tasks in _compute_required_tasks(survey, images, has_margin=False):
        if image.id in blocked_ids:
            completed_tasks = survey.load_completed_tasks(image, None)
            if not all(is_task_satisfied(completed_tasks.get(task.part), task) for task in tasks):
                unanalysed_ids.append(image.id)
    return unanalysed_ids


def _compute_required_tasks(
    survey: Survey, images: list[Image], has_margin: bool = True
) -> list[tuple[Image, list[AnalysisTask]]]:
    required_tasks = [
        (located.image, [AnalysisTask(located.image.id, 0, located.view.box, located.view.pixel_m)])
        for located in arrange_unlocated_images(images)
    ]
    if (projection := survey.load_projection()) is None:
        return required_tasks
    site = project_site(projection, survey.load_sections())
    poses, qualities = survey.alignment.load_best_poses(), load_image_qualities(survey, images)
    located_images = georeference_images(images, projection, poses, qualities)
    orthophotos = [located for located in located_images if located.image.georeference]
    required_tasks += [(located.image, make_window_tasks(located, site)) for located in orthophotos]
    superseded_ids = find_superseded_photos(survey)
    required_tasks += [(located.image, []) for located in located_images if located.image.id in superseded_ids]
    photos = [located for located in located_images if located.image.pose and located.image.id not in superseded_ids]
    candidates = [
        ViewCandidate(p.view.footprint, p.view.gsd_m, p.view.centre, p.priority_rank, p.age_rank) for p in photos
    ]
    for located, assigned_area in zip(photos, assign_regions_to_views(candidates), strict=True):
        task = make_photo_task(located, assigned_area, site, None if has_margin else 0)
        required_tasks.append((located.image, [task] if task else []))
    return required_tasks


def _compute_in_flight_tasks(survey: Survey, images: list[Image]) -> dict[str, AnalysisTask | None]:
    if (projection := survey.load_projection()) is None:
        return {}
    site = project_site(projection, survey.load_sections())
    in_flight_tasks: dict[str, AnalysisTask | None] = {}
    for recorder in {image.recorder for image in images} - {None}:
        recorded_images = [image for image in images if image.recorder == recorder]
        in_flight_tasks |= _replay_in_flight_planning(recorded_images, projection, site)
    return in_flight_tasks


class InFlightTaskPlanner:
    """Plans each photo from its predecessors and one successor, so that the cost per photo is constant.

    Later photos only shrink a photo's assigned area, and `plan_analysis_tasks` adds whatever is missing.
    """

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._view_history: deque[tuple[float, ...]] = deque(maxlen=_PHOTO_HISTORY_LENGTH)
        self._pending_photos: deque[GeoreferencedImage] = deque()

    def plan_new_photos(self, defer_newest: bool) -> None:
        """Queue tasks for new photos. With `defer_newest`, the last waits for its successor, which shrinks its area."""
        pending_ids = {located.image.id for located in self._pending_photos}
        new_images = [image for image in self._survey.load_unplanned_images() if image.id not in pending_ids]
        new_images = exclude_distant_images(self._survey, new_images)
        projection = self._survey.load_projection()
        self._pending_photos += georeference_images(new_images, projection, {}, {}) if projection else []
        if projection is None or len(self._pending_photos) <= defer_newest:
            return
        site = project_site(projection, self._survey.load_sections())
        while len(self._pending_photos) > defer_newest:
            located, *following = islice(self._pending_photos, 2)
            view_rows = [get_centre_and_gsd(neighbour.view) for neighbour in (located, *following)]
            task = make_in_flight_task(located, np.array([*self._view_history, *view_rows]), site)
            if image := self._survey.load_image(located.image.id):
                self._survey.enqueue_tasks(image, [task] if task else [])
            self._view_history.append(get_centre_and_gsd(self._pending_photos.popleft().view))


def _replay_in_flight_planning(
    images: list[Image], projection: LocalProjection, site: SiteBoundary
) -> dict[str, AnalysisTask | None]:
    """Return, by image id, the task that an uninterrupted `InFlightTaskPlanner` makes for each in-flight photo."""
    in_flight_photos = sorted((i for i in images if i.pose), key=lambda i: (i.capture_time or i.sort_time, i.name))
    # A photo that arrived while the daemon was down may have no arrival time. It follows its predecessor.
    arrival_times_by_id, arrival_time = {}, 0.0
    for image in in_flight_photos:
        arrival_times_by_id[image.id] = arrival_time = image.arrival_time or arrival_time
    in_flight_photos.sort(key=lambda image: (arrival_times_by_id[image.id], image.arrival_time is None, image.name))
    located_images = georeference_images(in_flight_photos, projection, {}, {})
    view_rows = np.array([get_centre_and_gsd(located.view) for located in located_images])
    return {
        located.image.id: make_in_flight_task(located, view_rows[max(0, i - _PHOTO_HISTORY_LENGTH) : i + 2], site)
        for i, located in enumerate(located_images)
    }


def _merge_tasks(in_flight: AnalysisTask, required: AnalysisTask) -> AnalysisTask:
    scale_task = in_flight if has_same_scale(in_flight, required) else required
    return msgspec.structs.replace(scale_task, region=in_flight.region.compute_union(required.region))


def exclude_distant_images(survey: Survey, images: list[Image]) -> list[Image]:
    """Exclude the images too far from the survey's projection, which is created if needed. Return the others."""
    positions = {image.id: position for image in images if (position := get_image_position(image))}
    if not positions:
        return images
    projection = survey.load_projection()
    if projection is None:
        longitude, latitude = sorted(positions.values())[len(positions) // 2]
        survey.save_projection(projection := LocalProjection(round(longitude, 2), round(latitude, 2)))
    nearby_images = []
    for image in images:
        distance_m = projection.compute_distance_m(*positions[image.id]) if image.id in positions else 0
        if distance_m < MAX_PROJECTION_RADIUS_M:
            nearby_images.append(image)
        else:
            reason = f"{distance_m / 1000:.0f} km from the rest of the survey; give it its own --out"
            survey.save_image(image.replace_fields(status=ImageStatus.EXCLUDED, reason=reason))
    return nearby_images
