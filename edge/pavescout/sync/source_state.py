"""Three-way merges of what either side can change: settings, poses and refinement.

The destination remembers what it last received from each source. A value that it has not changed since follows the
source; one that it has changed is kept.
"""

import msgspec

from pavescout.progress import console
from pavescout.settings import Settings, decode_stored_settings
from pavescout.storage.outstanding import (
    OUTSTANDING_WORK_KEY,
    OutstandingWork,
    compute_digest,
    compute_lens_settings_digest,
    compute_pose_settings_digest,
)
from pavescout.storage.records.alignment import AdjustedPose
from pavescout.storage.records.images import Image
from pavescout.storage.records.reference import Refinement
from pavescout.storage.repository import Repository
from pavescout.storage.survey import Survey
from pavescout.sync.remote import AgentClient


class SourceState(msgspec.Struct):
    """Digests of a source's values at the last sync."""

    settings: dict[str, str] = {}  # by table
    refinement: str = compute_digest(None)
    images: dict[str, str] = {}  # by image ID
    local_camera: str | None = None  # the destination's camera settings after that sync
    is_camera_overridden: bool = False  # whether the destination has since requested its own camera settings


class SourceStateRepository(Repository):
    def load_state(self, source_id: str) -> SourceState:
        return self._load_value(f"source {source_id}", SourceState) or SourceState()

    def save_state(self, source_id: str, state: SourceState) -> None:
        self._save_value(f"source {source_id}", state)


def compute_placement_digest(image: Image) -> str:
    return compute_digest([image.pose, image.intrinsics, image.gsd_m, image.georeference, image.camera_time])


def merge_settings(
    survey: Survey, remote_metadata: dict[str, str], remote_images: list[Image], state: SourceState
) -> None:
    if "settings" not in remote_metadata:
        return
    previous = survey.load_settings()
    remote_tables = msgspec.structs.asdict(_decode_portable_settings(remote_metadata["settings"]))
    has_local_settings = survey.db.execute("SELECT 1 FROM survey WHERE key = 'settings'").fetchone()
    followed_tables = {
        name: table
        for name, table in remote_tables.items()
        if not has_local_settings or compute_digest(getattr(previous, name)) == state.settings.get(name)
    }
    survey.save_settings(settings := msgspec.structs.replace(previous, **followed_tables))
    remote_ids = {image.id for image in remote_images}
    survey.outstanding.mark_outdated_images(previous, settings, [i for i in survey.load_images() if i.id in remote_ids])
    state.settings = {name: compute_digest(table) for name, table in remote_tables.items()}
    state.is_camera_overridden |= state.local_camera not in (None, _compute_camera_digest(previous))
    state.local_camera = _compute_camera_digest(settings)


def merge_outdated_images(
    survey: Survey, remote_metadata: dict[str, str], remote_images: list[Image], state: SourceState
) -> None:
    """Record which of the source's poses and intrinsics were not produced with the destination's settings."""
    local_settings = survey.load_settings()
    remote_settings = decode_stored_settings(remote_metadata.get("settings", "{}"))
    is_same_camera = _compute_camera_digest(local_settings) == _compute_camera_digest(remote_settings)
    if not (is_same_camera or state.is_camera_overridden):
        return  # another aircraft, whose own settings apply to its photos
    local_work = survey.outstanding.load_work()
    remote_work = msgspec.json.decode(remote_metadata.get(OUTSTANDING_WORK_KEY, "{}"), type=OutstandingWork)
    poses, intrinsics = dict(local_work.outdated_poses), dict(local_work.outdated_intrinsics)
    pose_digest = compute_pose_settings_digest(remote_settings)
    lens_digest = compute_lens_settings_digest(remote_settings)
    local_images = {image.id: image for image in survey.load_images()}
    for image in remote_images:
        local_image = local_images[image.id]
        if image.capture_time is not None and local_image.pose == image.pose:
            poses[image.id] = remote_work.outdated_poses.get(image.id, pose_digest)
        if image.has_lens and local_image.intrinsics == image.intrinsics:
            intrinsics[image.id] = remote_work.outdated_intrinsics.get(image.id, lens_digest)
    survey.outstanding.save_outdated_images(local_settings, poses, intrinsics)


def merge_refinement(remote: AgentClient, survey: Survey, remote_metadata: dict[str, str], state: SourceState) -> None:
    refinement = msgspec.json.decode(remote_metadata.get("refinement", "null"), type=Refinement | None)
    previous_digest, state.refinement = state.refinement, compute_digest(refinement)
    local_digest = compute_digest(survey.alignment.load_refinement())
    if state.refinement in (previous_digest, local_digest):
        return
    if local_digest != previous_digest:
        console.print("The source's refinement was not copied, because DEST has its own. Run `pavescout refine` there.")
    elif refinement is None:
        survey.alignment.delete_refined_poses()
    else:
        rows = remote.query_rows("SELECT image, geometry FROM geometry WHERE stage = 'refined'")
        poses = {row["image"]: msgspec.json.decode(row["geometry"], type=AdjustedPose) for row in rows}
        survey.alignment.save_refined_poses(poses, refinement)


def _compute_camera_digest(settings: Settings) -> str:
    return compute_pose_settings_digest(settings) + compute_lens_settings_digest(settings)


def _decode_portable_settings(text: str) -> Settings:
    """Decode settings without the source's file paths, and without `gsd_mm`, which applies to one run."""
    settings = decode_stored_settings(text)
    cleared_values = dict.fromkeys([*settings.analysis.manifest_paths, "engines", "gsd_mm"])
    return msgspec.structs.replace(settings, analysis=msgspec.structs.replace(settings.analysis, **cleared_values))
