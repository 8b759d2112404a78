"""The aircraft's side of a sync. This file's source is sent to the remote python3, whatever its version.

It therefore uses only the standard library, and pavescout need not be on the remote PATH. Each request is a
line of JSON. Each reply is a line of JSON, followed by any binary data that it declares.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import socket
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

BLOCK_SIZE_BYTES = 1 << 20
MANAGED_DIRECTORIES = ("photos", "frames", "telemetry")


def get_directory_identity(directory: Path) -> list[object]:
    stat = directory.stat()
    return [socket.gethostname(), stat.st_dev, stat.st_ino]


def hash_file_prefix(path: Path, size_bytes: int) -> str:
    """Return the SHA-256 of the first `size_bytes` of `path`, which may be a growing log."""
    hasher = hashlib.sha256()
    with path.open("rb") as file:
        while size_bytes > 0 and (block := file.read(min(size_bytes, BLOCK_SIZE_BYTES))):
            hasher.update(block)
            size_bytes -= len(block)
    return hasher.hexdigest()


def read_padded_blocks(path: Path, start: int, end: int) -> Iterator[bytes]:
    """Yield the bytes from `start` to `end`, with zeros for any that are missing or unreadable.

    The stream then stays synchronised, and the hash check fails for this file only.
    """
    with suppress(OSError), path.open("rb") as file:
        file.seek(start)
        while block := file.read(min(BLOCK_SIZE_BYTES, end - start)):
            start += len(block)
            yield block
    for offset in range(start, end, BLOCK_SIZE_BYTES):
        yield bytes(min(BLOCK_SIZE_BYTES, end - offset))


class SyncAgent:
    def __init__(self, output_stream: BinaryIO, temporary_directory: Path) -> None:
        self._output_stream, self._temporary_directory = output_stream, temporary_directory

    def open_survey(self, survey_directory: str) -> None:
        """Begin a read transaction, which gives a consistent snapshot while the daemon writes."""
        self._survey_directory = Path(survey_directory).expanduser().absolute()
        database_path = self._survey_directory / "survey.sqlite"
        if not database_path.is_file():
            raise FileNotFoundError(f"{self._survey_directory} holds no survey.sqlite")
        try:
            self._begin_snapshot(database_path)
        except sqlite3.OperationalError:
            # SQLite cannot create the WAL index on read-only media. No daemon writes there, so a copy is consistent.
            for path in self._survey_directory.glob("survey.sqlite*"):
                shutil.copyfile(path, self._temporary_directory / path.name)
            self._begin_snapshot(self._temporary_directory / database_path.name)
        self._send_reply(get_directory_identity(self._survey_directory))

    def list_archives(self) -> None:
        self._send_reply([path.parent.name for path in self._survey_directory.glob("archive/*/survey.sqlite")])

    def select_rows(self, query: str, parameter_sets: list[list[object]]) -> None:
        """Send one reply for each of `parameter_sets`: the rows, followed by their blobs."""
        for parameters in parameter_sets:
            rows = [dict(row) for row in self._connection.execute(query, parameters)]
            blobs = []
            for row in rows:
                for name, value in row.items():
                    if isinstance(value, bytes):
                        blobs.append(value)
                        row[name] = [len(value), hashlib.sha256(value).hexdigest()]
            self._send_reply(rows, *blobs)

    def list_files(self) -> None:
        """Send the size and mtime of each photo and log. End the snapshot, so that the WAL can be truncated."""
        images = self._connection.execute("SELECT id, path FROM images").fetchall()
        self._connection.close()
        logs = sorted(self._survey_directory.glob("telemetry/**/*.tlog"))
        self._stored_paths = {key: Path(os.fsdecode(path)) for key, path in images}
        for log in logs:
            relative_path = log.relative_to(self._survey_directory)
            self._stored_paths[relative_path.as_posix()] = relative_path
        self._paths_by_key = {key: self._survey_directory / path for key, path in self._stored_paths.items()}
        stats = {key: path.stat() for key, path in self._paths_by_key.items() if os.path.isfile(path)}  # noqa: PTH113
        self._send_reply({key: [stat.st_size, int(stat.st_mtime)] for key, stat in stats.items()})

    def send_files(self, byte_ranges: list[tuple[str, int, int]]) -> None:
        """Send each (key, offset, size) range, followed by the file's hash, which for a photo is its key."""
        for key, offset, size in byte_ranges:
            path, file_hash = self._paths_by_key[key], key
            for block in read_padded_blocks(path, offset, size):
                self._output_stream.write(block)
            if key.endswith(".tlog"):
                with suppress(OSError):
                    file_hash = hash_file_prefix(path, size)
            self._send_reply(file_hash)

    def find_shared_files(self, keys: list[str], probe_filename: str) -> None:
        """Send the `keys` whose directory contains `probe_filename`, which the client created beside its copies."""
        self._send_reply([key for key in keys if self._paths_by_key[key].with_name(probe_filename).exists()])

    def list_managed_files(self) -> None:
        self._send_reply([key for key in self._paths_by_key if self._is_managed_file(key)])

    def remove_files(self, expected_hashes: dict[str, str]) -> None:
        """Delete each managed file whose hash matches `expected_hashes`, and send the number of bytes freed."""
        for key, expected_hash in expected_hashes.items():
            path, freed_bytes = self._paths_by_key[key], 0
            if self._is_managed_file(key) and hash_file_prefix(path, size := path.stat().st_size) == expected_hash:
                path.unlink()
                freed_bytes = size
            self._send_reply(freed_bytes)

    def _is_managed_file(self, key: str) -> bool:
        """Return whether pavescout wrote the file of `key`. `process` stores its inputs under absolute paths."""
        path = self._paths_by_key[key]
        is_in_managed_directory = self._stored_paths[key].parent.as_posix() in MANAGED_DIRECTORIES
        return is_in_managed_directory and not path.is_symlink() and path.is_file()

    def _begin_snapshot(self, database_path: Path) -> None:
        self._connection = sqlite3.connect(f"{database_path.as_uri()}?mode=ro", uri=True, isolation_level=None)
        self._connection.row_factory = sqlite3.Row
        self._connection.execute("BEGIN")
        self._connection.execute("SELECT count(*) FROM sqlite_master").fetchone()

    def _send_reply(self, value: Any, *blobs: bytes) -> None:
        self._output_stream.write(b"".join([json.dumps({"value": value}).encode(), b"\n", *blobs]))
        self._output_stream.flush()


def serve_requests() -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        agent = SyncAgent(sys.stdout.buffer, Path(temporary_directory))
        print("\npavescout", flush=True)  # marks the end of any output from login scripts
        for line in sys.stdin.buffer:
            method_name, arguments = json.loads(line)
            try:
                getattr(agent, method_name)(*arguments)
            except (OSError, sqlite3.Error) as error:
                sys.exit(str(error))


if __name__ == "__main__":
    serve_requests()
