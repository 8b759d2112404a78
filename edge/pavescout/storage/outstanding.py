"""Storage of the requested analysis configuration, and of the requested work that could not be done."""

import hashlib

import msgspec

from pavescout.settings import Settings
from pavescout.storage.records.images import Image
from pavescout.storage.records.models import AnalysisConfig
from pavescout.storage.repository import Repository

OUTSTANDING_WORK_KEY = "outstanding_work"
_LENS_SETTINGS = ("field_of_view_deg", "distortion")
_NON_POSE_SETTINGS = (*_LENS_SETTINGS, "frame_spacing_m", "baud")
# The images whose analyses enter the inventory.
_USED_ANALYSES = "analyses JOIN images ON image = id WHERE (status IN ('waiting', 'done') OR georeference IS NOT NULL)"


class OutstandingWork(msgspec.Struct, frozen=True):
    outdated_poses: dict[str, str] = {}
    """By image ID, the digest of the settings that produced a pose, where other settings are now requested."""
    outdated_intrinsics: dict[str, str] = {}  # likewise, for the lens settings
    unanalysed_ids: list[str] = []  # the images with required tasks that the last planning could not queue
    is_config_unavailable: bool = False  # whether the last planning lacked the models of the stored analyses


def compute_pose_settings_digest(settings: Settings) -> str:
    values = msgspec.structs.asdict(settings.camera) | msgspec.structs.asdict(settings.link)
    return compute_digest({name: value for name, value in values.items() if name not in _NON_POSE_SETTINGS})


def compute_lens_settings_digest(settings: Settings) -> str:
    return compute_digest([getattr(settings.camera, name) for name in _LENS_SETTINGS])


def compute_digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16]


class OutstandingWorkRepository(Repository):
    def load_work(self) -> OutstandingWork:
        return self._load_value(OUTSTANDING_WORK_KEY, OutstandingWork) or OutstandingWork()

    def update_work(self, **fields: object) -> None:
        stored = self.load_work()
        if (updated := msgspec.structs.replace(stored, **fields)) != stored:
            self._save_value(OUTSTANDING_WORK_KEY, updated)

    def mark_outdated_images(self, previous: Settings, settings: Settings, images: list[Image]) -> None:
        """Record that the poses or intrinsics of `images` are outdated, where `settings` differ from `previous`."""
        work = self.load_work()
        pose_digest, lens_digest = compute_pose_settings_digest(previous), compute_lens_settings_digest(previous)
        poses = {image.id: pose_digest for image in images if image.capture_time is not None}
        intrinsics = {image.id: lens_digest for image in images if image.has_lens}
        self.save_outdated_images(settings, poses | work.outdated_poses, intrinsics | work.outdated_intrinsics)

    def save_outdated_images(self, settings: Settings, poses: dict[str, str], intrinsics: dict[str, str]) -> None:
        """Store those digests of `poses` and `intrinsics`, by image ID, that are not the digest of `settings`."""
        pose_digest, lens_digest = compute_pose_settings_digest(settings), compute_lens_settings_digest(settings)
        self.update_work(
            outdated_poses={key: digest for key, digest in poses.items() if digest != pose_digest},
            outdated_intrinsics={key: digest for key, digest in intrinsics.items() if digest != lens_digest},
        )

    def load_used_configs(self) -> dict[str, AnalysisConfig]:
        """Return the configurations of the analyses in use by their stored hash, oldest first."""
        query = f"SELECT * FROM models WHERE sha256 IN (SELECT model FROM {_USED_ANALYSES}) ORDER BY rowid"
        return {sha256: msgspec.json.decode(text, type=AnalysisConfig) for sha256, text in self.db.execute(query)}

    def save_requested_config(self, config: AnalysisConfig) -> None:
        self._save_value("requested_config", config.sha256)

    def load_requested_sha256(self, available_sha256: str | None = None) -> str | None:
        """Return the hash of the configuration that every analysis should have.

        A survey that was only synced, or is in format 1, stores no request. It then keeps the configuration of its
        analyses: `available_sha256` if any has that, and otherwise the newest.
        """
        if requested_sha256 := self._load_value("requested_config", str):
            return requested_sha256
        used_hashes = list(self.load_used_configs())
        return used_hashes[-1] if used_hashes and available_sha256 not in used_hashes else available_sha256

    def find_stale_ids(self) -> set[str]:
        """Return the IDs of the images with an analysis whose configuration is not the requested one."""
        query = f"SELECT image FROM {_USED_ANALYSES} AND model != ?"
        return {image_id for (image_id,) in self.db.execute(query, [self.load_requested_sha256()])}
