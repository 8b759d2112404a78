"""Storage of features, tie points and adjusted poses, all of which can be recomputed."""

import msgspec

from pavescout import serialization
from pavescout.storage.records.alignment import AdjustedPose, ImageFeatures, TiePoints
from pavescout.storage.records.images import Image
from pavescout.storage.records.reference import Refinement
from pavescout.storage.repository import Repository, to_json


class AlignmentRepository(Repository):
    def load_features(self, photo: Image) -> ImageFeatures | None:
        row = self.db.execute("SELECT features FROM features WHERE image = ?", [photo.id]).fetchone()
        return serialization.decode_msgpack(row[0], ImageFeatures) if row else None

    def save_features(self, photo: Image, features: ImageFeatures) -> None:
        self.upsert_row("features", image=photo.id, features=serialization.encode_msgpack(features))

    def load_tie_points(self, first: Image, second: Image) -> TiePoints | None:
        query = "SELECT ties FROM ties WHERE first = ? AND second = ?"
        row = self.db.execute(query, [first.id, second.id]).fetchone()
        return serialization.decode_msgpack(row[0], TiePoints) if row else None

    def save_tie_points(self, first: Image, second: Image, tie_points: TiePoints) -> None:
        self.upsert_row("ties", first=first.id, second=second.id, ties=serialization.encode_msgpack(tie_points))

    def load_best_poses(self) -> dict[str, AdjustedPose]:
        """Return poses by image ID: refined if the photo is registered to a reference, otherwise aligned."""
        return self.load_aligned_poses() | self._load_stage_poses("refined")

    def load_aligned_poses(self) -> dict[str, AdjustedPose]:
        """Return the block adjustment's poses by image ID, ignoring any refinement."""
        return self._load_stage_poses("aligned")

    def load_input_digest(self) -> str | None:
        """Return the digest of the photos and priors that were last aligned."""
        return self._load_value("aligned_inputs", str)

    def save_aligned_poses(self, adjusted_poses: dict[str, AdjustedPose], input_digest: str) -> None:
        with self.open_transaction():
            for image_id, adjusted_pose in adjusted_poses.items():
                self.upsert_row("geometry", image=image_id, stage="aligned", geometry=to_json(adjusted_pose))
            self._save_value("aligned_inputs", input_digest)
            if failures := self.load_adjustment_failures():
                remaining = {key: text for key, text in failures.items() if key not in adjusted_poses}
                self._save_value("adjustment_failures", remaining)

    def load_adjustment_failures(self) -> dict[str, str]:
        """Return the cause, by image ID, for each photo whose last adjustment failed."""
        return self._load_value("adjustment_failures", dict[str, str]) or {}

    def save_adjustment_failure(self, photos: list[Image], cause: str) -> None:
        failures = self.load_adjustment_failures() | {photo.id: cause for photo in photos}
        self._save_value("adjustment_failures", failures)

    def load_refinement(self) -> Refinement | None:
        return self._load_value("refinement", Refinement)

    def save_refined_poses(self, adjusted_poses: dict[str, AdjustedPose], refinement: Refinement) -> None:
        with self.open_transaction():
            self.delete_refined_poses()
            for image_id, adjusted_pose in adjusted_poses.items():
                self.upsert_row("geometry", image=image_id, stage="refined", geometry=to_json(adjusted_pose))
            self._save_value("refinement", refinement)

    def delete_refined_poses(self) -> None:
        with self.open_transaction():
            self.db.execute("DELETE FROM geometry WHERE stage = 'refined'")
            self.db.execute("DELETE FROM survey WHERE key = 'refinement'")

    def _load_stage_poses(self, stage: str) -> dict[str, AdjustedPose]:
        rows = self.db.execute("SELECT image, geometry FROM geometry WHERE stage = ?", [stage])
        return {image_id: msgspec.json.decode(text, type=AdjustedPose) for image_id, text in rows}
