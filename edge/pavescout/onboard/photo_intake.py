"""Ingestion of arriving photos into the survey, each exactly once."""

import errno
import hashlib
import os
import shutil
from pathlib import Path

from pavescout.atomic_write import write_file_atomically
from pavescout.ingest.image_records import build_image_record, format_display_name, is_file_rejected
from pavescout.ingest.photos import MAX_PHOTO_BYTES, compute_file_signature
from pavescout.ingest.telemetry.recorder import RecorderClock
from pavescout.ingest.video import parse_frame_timestamp
from pavescout.ingest.watcher import DirectoryWatcher, FileArrival
from pavescout.onboard.survey_rotation import SurveyBoundaryMonitor
from pavescout.pose.geotagging.geotag import UNMATCHED_IN_FLIGHT_REASON
from pavescout.settings import Settings
from pavescout.storage.archive import load_archived_files
from pavescout.storage.records.images import Image, ImageStatus
from pavescout.storage.survey import Survey

DISK_RESERVE_BYTES = 32 * 2**20
"""Reserved for telemetry and results, which cannot be deferred. A photo can stay in the camera's directory."""

_MIN_PREFIX_BYTES = 2000


class PhotoIntake:
    def __init__(self, photo_directory: Path, survey: Survey, settings: Settings, clock: RecorderClock) -> None:
        self._survey, self._settings, self._clock = survey, settings, clock
        self._boundary_monitor, archived_files = SurveyBoundaryMonitor(survey), load_archived_files(survey.directory)
        self._archived_signatures, self._archived_ids = (
            archived_files.signatures,
            set(archived_files.image_ids.values()),
        )
        self._watcher = DirectoryWatcher(photo_directory.resolve(), self._is_file_ingested, clock.time_source)
        self._next_scan_s = 0.0
        self._complete_arrivals: list[FileArrival] = []

    @property
    def is_busy(self) -> bool:
        return self._watcher.has_pending_files

    def scan_directory(self) -> None:
        """Scan for complete files if a scan is due. Arrival times are recorded even while the disk is full."""
        start_time_s = self._clock.get_time()
        if start_time_s >= self._next_scan_s:
            self._complete_arrivals = self._watcher.scan_directory()
            # Limit scanning to a tenth of the time, however many files accumulate.
            self._next_scan_s = start_time_s + max(0.1, 10 * (self._clock.get_time() - start_time_s))

    def ingest_next_photo(self) -> Image | None:
        """Store and return the next new photo, or None if there is none."""
        while self._complete_arrivals:
            image = self._ingest_arrival(self._complete_arrivals[0])
            self._watcher.mark_handled(self._complete_arrivals.pop(0))
            if image:
                return image
        return None

    def _is_file_ingested(self, path: Path, signature: str) -> bool:
        file_record = self._survey.load_file_record(path)
        return signature in (file_record and file_record[0], self._archived_signatures.get(os.fsencode(path)))

    def _ingest_arrival(self, arrival: FileArrival) -> Image | None:
        survey, path = self._survey, arrival.path
        data = _read_stable_content(arrival)
        if data is None:
            return None
        image_id = hashlib.sha256(data or os.fsencode(path)).hexdigest()
        if image_id in self._archived_ids:  # remounting a card can change its files' signatures
            self._archived_signatures[os.fsencode(path)] = arrival.signature
            return None
        image = None if survey.load_image(image_id) else self._build_image_record(arrival, image_id, data)
        image = image and self._boundary_monitor.check_photo(image, is_live=arrival.is_creation_observed)
        with survey.open_transaction():
            file_record = survey.load_file_record(path)
            partial_image = survey.load_image(file_record[1]) if file_record and file_record[1] != image_id else None
            if partial_image and self._is_truncated_prefix(partial_image, data):
                survey.delete_image(partial_image)
                image = image and image.replace_fields(arrival_time=partial_image.arrival_time)
            if image:
                survey.save_image(image)
            survey.save_file_record(path, arrival.signature, image_id)
        return image

    def _is_truncated_prefix(self, partial_image: Image, data: bytes) -> bool:
        """Return whether `partial_image` is an unreadable prefix of `data`, rather than an earlier photo."""
        if partial_image.status is not ImageStatus.UNREADABLE:
            return False
        stored_path = self._survey.get_image_path(partial_image)
        if not (stored_path.parent.name == "photos" and stored_path.is_file()):
            return False
        prefix = stored_path.read_bytes().rstrip(b"\0")
        # Photos from one camera have the same header, so a short prefix proves nothing.
        return len(prefix) > _MIN_PREFIX_BYTES and data.startswith(prefix)

    def _build_image_record(self, arrival: FileArrival, image_id: str, data: bytes) -> Image:
        survey_directory = self._survey.directory.resolve()
        stored_path, frame_time = arrival.path, parse_frame_timestamp(arrival.path.name)
        if data and not (frame_time and stored_path.is_relative_to(survey_directory)):
            # The survey keeps its own copy, since cameras reuse names and cards get wiped.
            stored_path = survey_directory / "photos" / f"{image_id}{stored_path.suffix.lower()}"
            if shutil.disk_usage(survey_directory).free < len(data) + DISK_RESERVE_BYTES:
                raise OSError(errno.ENOSPC, "the disk is nearly full")
            write_file_atomically(stored_path, data)
        name = format_display_name(arrival.path, self._watcher.directory)
        image = build_image_record(stored_path, image_id, name, self._settings)
        if not (image.pose or image.georeference or is_file_rejected(image)):
            image = image.replace_fields(status=ImageStatus.UNLOCATED, reason=UNMATCHED_IN_FLIGHT_REASON, gsd_m=None)
        arrival_time = frame_time or None
        if not arrival_time and (arrival.is_creation_observed or self._clock.is_wall_clock_based):
            arrival_time = self._clock.monotonic_offset_s + arrival.creation_time
        is_in_survey = stored_path.is_relative_to(survey_directory)
        path = stored_path.relative_to(survey_directory).as_posix() if is_in_survey else str(stored_path)
        return image.replace_fields(path=path, recorder=self._survey.id, arrival_time=arrival_time)


def _read_stable_content(arrival: FileArrival) -> bytes | None:
    """Return the content; None if the file has changed or been removed; empty if it is too large or unreadable."""
    try:
        is_small = arrival.path.stat().st_size <= MAX_PHOTO_BYTES
        data = arrival.path.read_bytes() if is_small else b""
        return data if compute_file_signature(arrival.path.stat()) == arrival.signature else None
    except FileNotFoundError:
        return None
    except OSError:  # `build_image_record` will hit the same error and record it
        return b""
