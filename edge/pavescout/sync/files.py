"""Download photos and logs. A partial file is renamed only after its hash is verified."""

import hashlib
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from pavescout.atomic_write import write_file_atomically
from pavescout.errors import PavescoutError
from pavescout.ingest.photos import compute_content_hash
from pavescout.progress import console, make_transfer_bar
from pavescout.storage.records.images import Image, ImageStatus
from pavescout.sync.agent import BLOCK_SIZE_BYTES
from pavescout.sync.merge import get_local_photo_path
from pavescout.sync.remote import AgentClient

_LOG_KEY_PATTERN = re.compile(r"telemetry/(?:([0-9a-f]{16})/)?(\d{10}\.\d{3}\.tlog)")
_FAILED_KEYS_FILENAME = ".sync-failures"
_MTIME_TOLERANCE_S = 2  # FAT's timestamp resolution


@dataclass(frozen=True)
class RemoteFile:
    key: str  # the agent's identifier for the file: a photo's hash, or a log's path
    local_path: Path
    size_bytes: int
    mtime_s: int

    @property
    def is_log(self) -> bool:
        return self.key.endswith(".tlog")

    @property
    def partial_path(self) -> Path:
        return self.local_path.with_name(f".{self.local_path.name}.part")


def list_remote_files(
    remote: AgentClient, local_directory: Path, remote_survey_id: str, images: list[Image]
) -> list[RemoteFile]:
    """Return the non-empty remote files: the photos of `images`, then the logs from oldest to newest."""
    listing = remote.call_method("list_files")
    # An unreadable file has a content hash to verify only if the daemon copied it, under that hash.
    images = [i for i in images if i.status is not ImageStatus.UNREADABLE or Path(i.path).stem == i.id]
    paths = {image.id: local_directory / get_local_photo_path(image) for image in images}
    for key in sorted(listing):
        if match := _LOG_KEY_PATTERN.fullmatch(key):
            paths[key] = local_directory / "telemetry" / (match[1] or remote_survey_id) / match[2]
    files = [RemoteFile(key, path, *map(int, listing[key])) for key, path in paths.items() if key in listing]
    return [file for file in files if file.size_bytes]


def fetch_files(remote: AgentClient, files: list[RemoteFile], local_directory: Path) -> list[RemoteFile]:
    """Download the `files` that are not yet synced, and return those that arrived intact."""
    outdated_files = pending_files = [file for file in files if not _is_file_synced(file)]
    for _ in range(2):  # the retry starts at offset 0, in case the resumed partial file was corrupt
        pending_files = _transfer_files(remote, pending_files) if pending_files else []
    if pending_files:
        _report_failed_files(pending_files, local_directory / _FAILED_KEYS_FILENAME)
    return [file for file in outdated_files if file not in pending_files]


def _report_failed_files(failed_files: list[RemoteFile], record_path: Path) -> None:
    """Raise if a file fails for the first time. Only warn of known failures, so that later syncs succeed."""
    known_keys = set(record_path.read_text().split()) if record_path.exists() else set()
    new_keys = sorted({file.key for file in failed_files} - known_keys)
    message = (
        f"{len(failed_files)} files do not match their hashes, such as {(new_keys or [failed_files[0].key])[0]}. They "
        "are unreadable, replaced or damaged at the source, so check its disk. Everything else is synced."
    )
    if new_keys:
        write_file_atomically(record_path, "\n".join([*sorted(known_keys), *new_keys]).encode())
        raise PavescoutError(message)
    console.print(message)


def _is_file_synced(file: RemoteFile) -> bool:
    """Return whether the local copy is current. One that has the source's mtime was verified on download."""
    if not file.local_path.is_file():
        return False
    stat = file.local_path.stat()
    if stat.st_size != file.size_bytes:
        return file.is_log and stat.st_size > file.size_bytes  # the source is an older copy of the log
    if abs(stat.st_mtime - file.mtime_s) <= _MTIME_TOLERANCE_S:
        return True
    if file.is_log or compute_content_hash(file.local_path) != file.key:
        return False
    os.utime(file.local_path, (file.mtime_s,) * 2)
    return True


def _transfer_files(remote: AgentClient, files: list[RemoteFile]) -> list[RemoteFile]:
    """Download `files`, resuming partial ones. Return those whose hashes do not match."""
    offsets = [_prepare_resume_offset(file) for file in files]
    total_bytes = sum(file.size_bytes for file in files) - sum(offsets)
    if total_bytes > (free_bytes := shutil.disk_usage(files[0].local_path.parent).free):
        raise PavescoutError(
            f"The results are here, but the photos need {total_bytes / 1e9:.1f} GB and only "
            f"{free_bytes / 1e9:.1f} GB is free. Make room, then run it again."
        )
    byte_ranges = [(file.key, offset, file.size_bytes) for file, offset in zip(files, offsets, strict=True)]
    remote.send_request("send_files", byte_ranges)
    failed_files = []
    with make_transfer_bar() as progress:
        task = progress.add_task("Photos and telemetry", total=total_bytes)
        for file, offset in zip(files, offsets, strict=True):
            digest = hashlib.sha256()
            with file.partial_path.open("r+b" if offset else "w+b", buffering=BLOCK_SIZE_BYTES) as partial_file:
                while block := partial_file.read(BLOCK_SIZE_BYTES):
                    digest.update(block)
                for block in remote.read_blocks(file.size_bytes - offset):
                    digest.update(block)
                    partial_file.write(block)
                    progress.advance(task, len(block))
            remote_hash = remote.read_reply()
            if digest.hexdigest() == (remote_hash if file.is_log else file.key):
                os.utime(file.partial_path, (file.mtime_s,) * 2)
                file.partial_path.replace(file.local_path)
            else:
                file.partial_path.write_bytes(b"")
                failed_files.append(file)
    for file in failed_files if not any(offsets) else ():
        file.partial_path.unlink()
    return failed_files


def _prepare_resume_offset(file: RemoteFile) -> int:
    file.local_path.parent.mkdir(parents=True, exist_ok=True)
    if file.is_log and file.local_path.exists() and not file.partial_path.exists():
        shutil.copyfile(file.local_path, file.partial_path)  # logs are append-only
    size = file.partial_path.stat().st_size if file.partial_path.exists() else 0
    return size if size <= file.size_bytes else 0
