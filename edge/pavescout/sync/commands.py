"""The `sync` and `free` commands."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pavescout.errors import PavescoutError
from pavescout.ingest.photos import compute_content_hash
from pavescout.progress import console, make_progress_bar
from pavescout.storage.database import acquire_lock, check_format, open_reader, open_writer
from pavescout.storage.records.images import ImageStatus
from pavescout.storage.schema import FORMAT_VERSION_QUERY
from pavescout.storage.survey import decode_image_row
from pavescout.sync import files
from pavescout.sync.agent import get_directory_identity
from pavescout.sync.merge import merge_results
from pavescout.sync.remote import AgentClient, SshOptions, connect_to_agent
from pavescout.text import format_names, replace_unprintable


@dataclass(frozen=True)
class SyncResult:
    results: int
    files: int
    size: int


def sync_survey(
    source: str, local_directory: Path, ssh_options: SshOptions, results_only: bool, is_same_survey: bool = False
) -> SyncResult:
    with _open_remote_survey(source, local_directory, ssh_options) as remote:
        with open_writer(local_directory) as survey, make_progress_bar() as progress:
            remote_survey_id, images, new_result_count = merge_results(remote, survey, progress, is_same_survey)
        if new_result_count:
            console.print(f"The results are here. `pavescout report {local_directory}` works from now on.")
        if results_only:
            return SyncResult(new_result_count, 0, 0)
        remote_files = files.list_remote_files(remote, local_directory, remote_survey_id, images)
        copied_files = files.fetch_files(remote, remote_files, local_directory)
    return SyncResult(new_result_count, len(copied_files), sum(file.size_bytes for file in copied_files))


def free_remote_storage(
    source: str, local_directory: Path, ssh_options: SshOptions, confirm_removal: Callable[[int, int], bool]
) -> int:
    """Delete the daemon's files that have a distinct, hash-verified local copy. Return the number of bytes freed."""
    with open_reader(local_directory) as survey:
        local_ids = {image.id for image in survey.load_images()}
    with _open_remote_survey(source, local_directory, ssh_options) as remote:
        id_rows = remote.query_rows("SELECT json_extract(value, '$') AS id FROM survey WHERE key = 'id'")
        images = [decode_image_row(row) for row in remote.query_rows("SELECT * FROM images")]
        # The daemon still needs the photos that have no final status.
        final_statuses = (ImageStatus.DONE, ImageStatus.EXCLUDED, ImageStatus.UNREADABLE)
        images = [image for image in images if image.status in final_statuses and image.id in local_ids]
        remote_files = files.list_remote_files(remote, local_directory, id_rows[0]["id"], images)
        # The newest log may still be growing, and the daemon reads it to keep its timestamps increasing.
        newest_log_key = max((file.key for file in remote_files if file.is_log), default=None)
        removable_keys = set(remote.call_method("list_managed_files")) - {newest_log_key}
        synced_files = [file for file in remote_files if file.key in removable_keys and file.local_path.is_file()]
        _reject_shared_files(remote, synced_files)
        with make_progress_bar() as progress:
            tracked_files = progress.track(synced_files, description="Verifying")
            hashes = {file: _fsync_and_hash_file(file.local_path) for file in tracked_files}
        if corrupt_files := [file for file in synced_files if not file.is_log and hashes[file] != file.key]:
            for file in corrupt_files:
                os.utime(file.local_path, (0, 0))  # so that the next sync checks it again
            raise PavescoutError(
                f"{len(corrupt_files)} photos on this laptop are damaged, such as {corrupt_files[0].local_path}. "
                "Nothing was removed. Run `pavescout sync` to fetch them again."
            )
        if not synced_files or not confirm_removal(len(synced_files), sum(file.size_bytes for file in synced_files)):
            return 0
        remote.send_request("remove_files", {file.key: digest for file, digest in hashes.items()})
        with make_progress_bar() as progress:
            return sum(int(remote.read_reply()) for _ in progress.track(synced_files, description="Removing"))


@contextmanager
def _open_remote_survey(source: str, local_directory: Path, ssh_options: SshOptions) -> Iterator[AgentClient]:
    with connect_to_agent(source, ssh_options) as (remote, remote_directory):
        remote_identity = remote.call_method("open_survey", remote_directory)
        if archive_names := remote.call_method("list_archives"):
            names = format_names([replace_unprintable(name) for name in archive_names])
            console.print(
                f"Earlier surveys are in {source.rstrip('/')}/archive: {names}. Sync each to its own directory."
            )
        if local_directory.exists() and remote_identity == get_directory_identity(local_directory):
            raise PavescoutError("SOURCE and DEST are the same directory. Give the laptop its own.")
        check_format(remote.query_rows(FORMAT_VERSION_QUERY)[0]["format"], source)
        with acquire_lock(local_directory, ".sync.lock"):
            yield remote


def _reject_shared_files(remote: AgentClient, synced_files: list[files.RemoteFile]) -> None:
    """Raise if a local path resolves to the remote file itself.

    A probe file detects symbolic links and network mounts alike; inode numbers are not comparable across mounts.
    """
    probe_filename = f".probe-{secrets.token_hex(8)}"
    with ExitStack() as exit_stack:
        for directory in {file.local_path.resolve().parent for file in synced_files}:
            (probe_path := directory / probe_filename).touch()
            exit_stack.callback(probe_path.unlink)
        shared_keys = set(remote.call_method("find_shared_files", [file.key for file in synced_files], probe_filename))
    if shared_paths := [file.local_path for file in synced_files if file.key in shared_keys]:
        raise PavescoutError(
            f"{len(shared_paths)} files in DEST resolve to the files in SOURCE, such as {shared_paths[0]}, so they "
            "have no second copy. Nothing was removed. Sync to a directory that has no link or mount to SOURCE."
        )


def _fsync_and_hash_file(path: Path) -> str:
    """Flush `path` to disk, because it is about to become the only copy, and return its hash."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
    return compute_content_hash(path)
