"""Detect photos as a camera writes them to a directory."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pavescout.ingest.photos import compute_file_signature, has_trailing_end_marker, walk_photos
from pavescout.time_source import SYSTEM_TIME, TimeSource

_WRITE_TIMEOUT_S = 5.0


@dataclass
class FileArrival:
    path: Path
    signature: str
    creation_time: float  # the monotonic time at which the file appeared
    is_creation_observed: bool
    """False if the file predates the first scan, so that `creation_time` depends on the wall clock alone."""
    last_change_time: float


class DirectoryWatcher:
    """Polls, because file system events omit memory cards, network mounts and files written before start-up."""

    def __init__(
        self, directory: Path, is_known: Callable[[Path, str], bool], time_source: TimeSource = SYSTEM_TIME
    ) -> None:
        self._time_source = time_source
        self.directory = directory
        self._is_known = is_known
        self._known_file_hashes: set[int] = set()
        self._pending_arrivals: dict[str, FileArrival] = {}
        self._last_scan_time: float | None = None

    def scan_directory(self) -> list[FileArrival]:
        """Return the completely written files, oldest first. Each is returned again until `is_known` accepts it."""
        scan_time = self._time_source.get_time_s()
        known_hashes, pending, complete = set(), {}, []
        for entry in walk_photos(self.directory):
            try:
                stat = entry.stat()
                signature = compute_file_signature(stat)
                # Only a hash is stored for each known file, to limit memory use.
                file_hash = hash((entry.path, signature))
                if file_hash in self._known_file_hashes or self._is_known(Path(entry.path), signature):
                    known_hashes.add(file_hash)
                    continue
                arrival = self._pending_arrivals.get(entry.path)
                if arrival is None:
                    arrival = self._create_arrival(Path(entry.path), signature, stat.st_ctime)
                elif arrival.signature != signature:
                    arrival.signature, arrival.last_change_time = signature, scan_time
                elif has_trailing_end_marker(arrival.path) or scan_time - arrival.last_change_time > _WRITE_TIMEOUT_S:
                    complete.append(arrival)
                pending[entry.path] = arrival
            except PermissionError:
                if entry.path in self._pending_arrivals:
                    complete.append(self._pending_arrivals[entry.path])
            except OSError:  # moved or deleted during the scan
                continue
        self._known_file_hashes, self._pending_arrivals, self._last_scan_time = known_hashes, pending, scan_time
        return sorted(complete, key=lambda arrival: arrival.creation_time)

    def mark_handled(self, arrival: FileArrival) -> None:
        """Stop tracking `arrival`, so that a later file at the same path is a new arrival."""
        self._pending_arrivals.pop(str(arrival.path), None)

    @property
    def has_pending_files(self) -> bool:
        return bool(self._pending_arrivals)

    def _create_arrival(self, path: Path, signature: str, ctime: float) -> FileArrival:
        now = self._time_source.get_time_s()
        # A rename or a copy keeps a file's old modification time, but never its change time.
        creation_time = self._time_source.convert_wall_time(ctime)
        if self._last_scan_time is not None:  # bounded, in case the wall clock has just jumped
            creation_time = max(creation_time, self._last_scan_time - 0.01)
        return FileArrival(path, signature, min(creation_time, now), self._last_scan_time is not None, now)
