"""Merge the aircraft's results into the laptop's survey.

Locally created poses, analyses, refinements, corrections, sections and settings are never overwritten.
"""

import re
from pathlib import PurePosixPath

import msgspec
from rich.progress import Progress

from pavescout.errors import PavescoutError
from pavescout.ingest.photos import PHOTO_SUFFIXES
from pavescout.pose.survey_membership import is_located, reject_other_date, reject_other_site
from pavescout.storage.records.images import Flight, Image, ImageStatus
from pavescout.storage.survey import Survey, decode_image_row
from pavescout.sync.remote import AgentClient, RemoteRow
from pavescout.sync.source_state import (
    SourceState,
    SourceStateRepository,
    compute_placement_digest,
    merge_outdated_images,
    merge_refinement,
    merge_settings,
)

IMAGE_ID_PATTERN = re.compile(r"[0-9a-f]{64}")
RECORDER_ID_PATTERN = re.compile(r"[0-9a-f]{16}")
_COMMIT_BATCH_SIZE = 20
_PROGRESS_TITLES = {"analyses": "Results", "features": "Photo features", "ties": "Photo matches"}
# The key column of each append-only table.
_APPEND_ONLY_TABLE_KEYS = {"models": "sha256", "conditions": "image", "missed": "id", "corrections": "id"}


def merge_results(
    remote: AgentClient, survey: Survey, progress: Progress, is_same_survey: bool
) -> tuple[str, list[Image], int]:
    """Return the remote survey's id, its images, and the number of new results."""
    remote_metadata = {row["key"]: row["value"] for row in remote.query_rows("SELECT * FROM survey")}
    remote_survey_id = msgspec.json.decode(remote_metadata["id"], type=str)
    remote_images = [decode_image_row(row) for row in remote.query_rows("SELECT * FROM images ORDER BY rowid")]
    recorder_ids = [remote_survey_id, *(image.recorder for image in remote_images if image.recorder)]
    has_valid_image_ids = all(IMAGE_ID_PATTERN.fullmatch(image.id) for image in remote_images)
    if not (has_valid_image_ids and all(map(RECORDER_ID_PATTERN.fullmatch, recorder_ids))):
        raise PavescoutError("The source survey holds names that pavescout never writes. Not synced.")

    if not is_same_survey:
        _reject_foreign_source(survey, remote_images)

    states = SourceStateRepository(survey.db)
    state = states.load_state(remote_survey_id)
    with survey.open_transaction():
        _copy_missing_metadata(survey, remote_metadata)
        merge_settings(survey, remote_metadata, remote_images, state)
        _merge_site(remote, survey, remote_survey_id)
        flight_id_map = {
            row["id"]: survey.save_flight(Flight(row["started"], row["ended"], bool(row["landed"]), row["recorder"]))
            for row in remote.query_rows("SELECT * FROM flights")
        }
        changed_image_count = _merge_images(survey, remote_images, flight_id_map, state)
        merge_outdated_images(survey, remote_metadata, remote_images, state)
        for table, column in _APPEND_ONLY_TABLE_KEYS.items():
            local_values = {value for (value,) in survey.db.execute(f"SELECT {column} FROM {table}")}
            rows = remote.query_rows(f"SELECT * FROM {table}")
            _upsert_rows(survey, table, [row for row in rows if row[column] not in local_values])
        for row in remote.query_rows("SELECT id FROM corrections WHERE undone"):
            survey.db.execute("UPDATE corrections SET undone = 1 WHERE id = :id AND NOT undone", row)
        states.save_state(remote_survey_id, state)

    new_analysis_count = _fetch_analyses(remote, survey, progress)
    for table, key_columns in (("features", ("image",)), ("ties", ("first", "second"))):
        query = f"SELECT {', '.join(key_columns)} FROM {table}"
        local_keys = set(survey.db.execute(query))
        missing_keys = [list(row.values()) for row in remote.query_rows(query) if tuple(row.values()) not in local_keys]
        _fetch_rows(remote, survey, table, key_columns, missing_keys, progress)

    with survey.open_transaction():
        # Mark images as done only after their results are stored, in case the sync is interrupted.
        waiting = {image.id: image for image in survey.load_images(ImageStatus.WAITING)}
        for image in remote_images:
            if image.status is ImageStatus.DONE and image.id in waiting:
                survey.enqueue_tasks(waiting[image.id], [])
        _merge_alignment(remote, survey, remote_metadata, remote_images)
        merge_refinement(remote, survey, remote_metadata, state)
        states.save_state(remote_survey_id, state)
    return remote_survey_id, remote_images, max(changed_image_count, new_analysis_count)


def get_local_photo_path(image: Image) -> str:
    """Return a relative path derived from the image's hash, so that no remote name reaches the local file system."""
    suffix = PurePosixPath(image.path).suffix.lower()
    return f"photos/{image.id}{suffix if suffix in PHOTO_SUFFIXES else '.jpg'}"


def _reject_foreign_source(survey: Survey, remote_images: list[Image]) -> None:
    """Raise if the source's new images are of another site or date. A first sync copies any survey whole."""
    if stored_images := list(filter(is_located, survey.load_images())):
        stored_ids = {image.id for image in stored_images}
        new_images = [image for image in remote_images if is_located(image) and image.id not in stored_ids]
        reject_other_site(stored_images, new_images, survey.load_sections())
        reject_other_date(stored_images, new_images)


def _copy_missing_metadata(survey: Survey, remote_metadata: dict[str, str]) -> None:
    local_keys = {key for (key,) in survey.db.execute("SELECT key FROM survey")}
    missing_keys = ({"origin", "inspections", "charts", "job"} & remote_metadata.keys()) - local_keys
    _upsert_rows(survey, "survey", [{"key": key, "value": remote_metadata[key]} for key in sorted(missing_keys)])


def _merge_site(remote: AgentClient, survey: Survey, remote_survey_id: str) -> None:
    """Replace the sections last synced from `remote_survey_id`, unless a site file was imported locally."""
    if survey.db.execute("SELECT 1 FROM sections WHERE synced_from IS NULL").fetchone():
        return
    survey.db.execute("DELETE FROM sections WHERE synced_from = ?", [remote_survey_id])
    rows = remote.query_rows("SELECT * FROM sections ORDER BY id")
    _upsert_rows(survey, "sections", [row | {"id": None, "synced_from": remote_survey_id} for row in rows])
    _upsert_rows(survey, "survey", list(remote.query_rows("SELECT * FROM survey WHERE key = 'job'")))


def _merge_images(survey: Survey, remote_images: list[Image], flight_id_map: dict[int, int], state: SourceState) -> int:
    local_images = {image.id: image for image in survey.load_images()}
    changed_count = 0
    for image in remote_images:
        local_image = local_images.get(image.id)
        previous_digest, state.images[image.id] = state.images.get(image.id), compute_placement_digest(image)
        if (
            local_image is None
            or compute_placement_digest(local_image) == previous_digest != state.images[image.id]
            or _is_remote_image_newer(local_image, image)
        ):
            status = ImageStatus.WAITING if image.status is ImageStatus.DONE else image.status
            flight = flight_id_map.get(image.flight or 0)
            path = local_image.path if local_image else get_local_photo_path(image)
            survey.save_image(image.replace_fields(path=path, status=status, flight=flight))
            changed_count += 1
    return changed_count


def _is_remote_image_newer(local_image: Image, remote_image: Image) -> bool:
    """Return whether the aircraft has geotagged or rejected the image since the last sync."""
    if local_image.pose not in (None, remote_image.pose):
        return False
    if local_image.status is ImageStatus.UNLOCATED:
        return remote_image.status is not ImageStatus.UNLOCATED
    is_rejected = remote_image.status in (ImageStatus.UNREADABLE, ImageStatus.EXCLUDED)
    return local_image.status is ImageStatus.WAITING and is_rejected


def _fetch_analyses(remote: AgentClient, survey: Survey, progress: Progress) -> int:
    query = "SELECT image, part, task, model, synced FROM analyses"
    local_rows = {(row["image"], row["part"]): row for row in survey.db.query(query)}
    missing_keys = [
        [row["image"], row["part"]]
        for row in remote.query_rows(query)
        if (local_row := local_rows.get((row["image"], row["part"]))) is None
        or (local_row["synced"] and (local_row["task"], local_row["model"]) != (row["task"], row["model"]))
    ]
    _fetch_rows(remote, survey, "analyses", ("image", "part"), missing_keys, progress, synced=1)
    return len(missing_keys)


def _fetch_rows(
    remote: AgentClient,
    survey: Survey,
    table: str,
    key_columns: tuple[str, ...],
    missing_keys: list[list[object]],
    progress: Progress,
    **column_overrides: object,
) -> None:
    if not missing_keys:
        return
    query = f"SELECT * FROM {table} WHERE {' AND '.join(f'{column} = ?' for column in key_columns)}"
    batch: list[RemoteRow] = []
    results = remote.query_row_batches(query, missing_keys)
    for rows in progress.track(results, len(missing_keys), description=_PROGRESS_TITLES[table]):
        batch += [row | column_overrides for row in rows]
        if len(batch) >= _COMMIT_BATCH_SIZE:
            _upsert_rows(survey, table, batch)
            batch.clear()
    _upsert_rows(survey, table, batch)


def _merge_alignment(
    remote: AgentClient, survey: Survey, remote_metadata: dict[str, str], remote_images: list[Image]
) -> None:
    """Copy the aircraft's alignment, unless the local one already covers all its geotagged, analysed images."""
    geotagged_ids = {image.id for image in remote_images if image.pose and image.status is ImageStatus.DONE}
    if geotagged_ids - survey.alignment.load_best_poses().keys() and "aligned_inputs" in remote_metadata:
        _upsert_rows(survey, "geometry", remote.query_rows("SELECT * FROM geometry WHERE stage = 'aligned'"))
        _upsert_rows(survey, "survey", [{"key": "aligned_inputs", "value": remote_metadata["aligned_inputs"]}])


def _upsert_rows(survey: Survey, table: str, rows: list[RemoteRow]) -> None:
    # Column names come from the local schema, so that no remote name is interpolated into SQL.
    # A remote survey in an older format lacks the columns that were added since, all of which are nullable.
    columns = survey.db[table].columns_dict if rows else {}
    with survey.open_transaction():
        for row in rows:
            survey.upsert_row(table, **{column: row.get(column) for column in columns})
