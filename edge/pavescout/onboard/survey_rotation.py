"""Detection of a flight or photo of another date or site, for which the daemon starts a new survey."""

from pathlib import Path

import shapely

from pavescout.inference.model_loading import build_analysis_config
from pavescout.ingest.telemetry.recorder import list_recordings_since
from pavescout.ingest.telemetry.track import TelemetryTrack
from pavescout.pose.survey_membership import is_located, is_other_site, list_positions
from pavescout.settings import Settings
from pavescout.storage.archive import plan_archive
from pavescout.storage.records.dates import MAX_VISIT_GAP_S, format_date, get_timestamp, is_valid_timestamp
from pavescout.storage.records.images import Image, ImageStatus
from pavescout.storage.survey import Survey

_UTC_TIMEOUT_S = 5.0  # An autopilot that knows UTC reports it within this time.
_MIN_FLIGHT_GAP_S = 120  # Photos that are closer in time are of one flight, and are not checked again.


class SurveyBoundaryError(Exception):
    """Ends the daemon's current survey. Its message is the cause."""


class SurveyBoundaryMonitor:
    """Compares each clock only with its own earlier readings, since the camera's and the recorder's may be wrong."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._has_checked_site = self._has_checked_date = False
        self._last_tagged_photo: Image | None = None

    def check_flight(self, tracks: list[TelemetryTrack]) -> None:
        """Raise `SurveyBoundaryError` at a take-off that does not belong. Powering up on the ground changes nothing."""
        if not (tracks and (track := tracks[-1]).is_flying and track.position):
            self._has_checked_site = self._has_checked_date = False
            return
        if not self._has_checked_site:
            position = track.position.values[-1]
            self._check_site([(position.longitude, position.latitude)])
            self._has_checked_site = True
        if not self._has_checked_date:
            time_s = track.position.times[-1]
            if track.utc_offsets:
                self._check_gap(self._list_flight_times(), time_s + (track.get_epoch(time_s) or 0))
            elif time_s - track.position.times[0] > _UTC_TIMEOUT_S:
                self._check_gap(_list_arrival_times(self._survey), track.receive_times.values[-1])
            else:
                return
            self._has_checked_date = True

    def check_photo(self, image: Image, is_live: bool) -> Image:
        """Raise `SurveyBoundaryError` if the tags of `image` are of a later date or another site.

        Return `image`, excluded if it is of an earlier date. If `is_live`, it has just been taken, so an earlier date
        means that the camera's clock was reset.
        """
        if not (image.pose and is_located(image)):
            return image
        camera_time = image.camera_time.seconds if image.camera_time else 0
        previous = self._last_tagged_photo
        if previous and abs(previous.sort_time - image.sort_time) < _MIN_FLIGHT_GAP_S:
            self._last_tagged_photo = image
            return image
        photos = _load_located_images(self._survey)
        times = [p.camera_time.seconds for p in photos if p.camera_time and is_valid_timestamp(p.camera_time.seconds)]
        if times and is_valid_timestamp(camera_time) and camera_time < min(times) - MAX_VISIT_GAP_S:
            if is_live:
                self._last_tagged_photo = image
                return image
            reason = f"taken on {format_date(camera_time)}, before this survey of {format_date(min(times))}"
            return image.replace_fields(status=ImageStatus.EXCLUDED, reason=f"{reason}; `process` it separately")
        self._check_gap(times, camera_time)
        self._check_site(list_positions([image]))
        self._last_tagged_photo = image
        return image

    def _list_flight_times(self) -> list[float]:
        images = _load_located_images(self._survey)
        if capture_times := [image.capture_time for image in images if image.capture_time]:
            return capture_times
        return [flight.started for flight in self._survey.load_flights().values()] if images else []

    def _check_site(self, positions: list[tuple[float, float]]) -> None:
        if is_other_site(positions, _load_located_images(self._survey), self._survey.load_sections()):
            raise SurveyBoundaryError("This is another site")

    @staticmethod
    def _check_gap(stored_times: list[float], timestamp: float) -> None:
        times = list(filter(is_valid_timestamp, stored_times))
        if times and is_valid_timestamp(timestamp) and min(abs(timestamp - time) for time in times) > MAX_VISIT_GAP_S:
            raise SurveyBoundaryError(f"It is {format_date(timestamp)}, and the survey is of {format_date(max(times))}")


def is_new_job(survey: Survey, settings: Settings, site_path: Path | None, wall_time_s: float) -> bool:
    """Return whether starting with this configuration would alter a survey of an earlier date or another site."""
    if not (images := _load_located_images(survey)):
        return False
    has_changed = survey.load_settings() != settings
    has_changed |= survey.outstanding.load_requested_sha256() != build_analysis_config(settings).sha256
    if site_path:
        from pavescout.ingest.site import read_site

        if (sections := read_site(site_path)) != survey.load_sections():
            corners = [(x, y) for section in sections for x, y in shapely.get_coordinates(section.shape).tolist()]
            if is_other_site(corners, images, []):
                return True
            has_changed = True
    last_arrival = max(_list_arrival_times(survey), default=0)
    return has_changed and is_valid_timestamp(last_arrival) and wall_time_s - last_arrival > MAX_VISIT_GAP_S


def close_survey(survey: Survey, track: TelemetryTrack | None = None) -> None:
    """Plan the archiving of `survey`. The flight in progress in `track` goes to the next survey."""
    shared_recordings = []
    if track and track.receive_times:
        shared_recordings = list_recordings_since(survey.get_telemetry_directory(), track.receive_times.values[0])
        if track.is_flying and (flights := track.get_flight_intervals()):
            survey.delete_unused_flight(flights[-1][0] + (track.get_epoch(flights[-1][0]) or 0))
    timestamps = [timestamp for image in _load_located_images(survey) if (timestamp := get_timestamp(image))]
    plan_archive(survey, format_date(max(timestamps)) if timestamps else "undated", shared_recordings)


def _load_located_images(survey: Survey) -> list[Image]:
    return list(filter(is_located, survey.load_images()))


def _list_arrival_times(survey: Survey) -> list[float]:
    return [i.arrival_time for i in _load_located_images(survey) if i.arrival_time and i.recorder == survey.id]
