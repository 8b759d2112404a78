"""Storage of a survey's settings, flights, images and analysis tasks. Writes are idempotent."""

import os
import secrets
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import shapely
from sqlite_utils import Database

from pavescout import serialization
from pavescout.geometry.pose import Pose
from pavescout.geometry.projection import LocalProjection
from pavescout.settings import Settings, decode_stored_settings
from pavescout.storage.alignment import AlignmentRepository
from pavescout.storage.outstanding import OutstandingWorkRepository
from pavescout.storage.records.analysis import AnalysisTask, Observation
from pavescout.storage.records.images import Flight, Image, ImageQuality, ImageStatus
from pavescout.storage.records.models import AnalysisConfig, ModelManifest
from pavescout.storage.records.site import Section
from pavescout.storage.repository import Repository, to_json

_JSON_COLUMNS = ("camera_time", "lens", "pose", "georeference")
_SAME_FLIGHT_GAP_S = 120


class Survey(Repository):
    def __init__(self, db: Database, directory: Path) -> None:
        super().__init__(db)
        self.directory = directory
        self.alignment = AlignmentRepository(db)
        self.outstanding = OutstandingWorkRepository(db)

    # Survey-wide values

    @cached_property
    def id(self) -> str:
        """A random ID that distinguishes this aircraft's flights and clock from another's."""
        return self._load_value("id", str) or ""

    def ensure_id(self) -> None:
        if self._load_value("id", str) is None:
            self._save_value("id", secrets.token_hex(8))

    def get_telemetry_directory(self, recorder: str | None = None) -> Path:
        directory = self.directory / "telemetry"
        return directory if recorder in (None, self.id) else directory / str(recorder)

    def load_settings(self) -> Settings:
        """Return the settings of the last run, or the defaults."""
        row = self.db.execute("SELECT value FROM survey WHERE key = 'settings'").fetchone()
        return decode_stored_settings(row[0]) if row else Settings()

    def save_settings(self, settings: Settings) -> None:
        self._save_value("settings", settings)

    def load_projection(self) -> LocalProjection | None:
        origin = self._load_value("origin", tuple[float, float])
        return LocalProjection(*origin) if origin else None

    def save_projection(self, projection: LocalProjection) -> None:
        self._save_value("origin", projection.origin)

    def load_job(self) -> dict[str, object] | None:
        """Return the fields of the job file that was imported with the site."""
        return self._load_value("job", dict[str, object])

    def save_job(self, job: object) -> None:
        self._save_value("job", job)

    def load_sections(self) -> list[Section]:
        return list(map(_decode_section_row, self.db.query("SELECT * FROM sections GROUP BY shape ORDER BY min(id)")))

    def save_sections(self, sections: list[Section]) -> None:
        with self.open_transaction():
            self.db.execute("DELETE FROM sections")
            for section in sections:
                slab_size_json = section.slab_size_m and to_json(section.slab_size_m)
                row = msgspec.structs.asdict(section) | {"shape": section.shape.wkb, "slab_size_m": slab_size_json}
                self.upsert_row("sections", **row, synced_from=None)

    def load_model_manifests(self) -> list[ModelManifest]:
        return list(dict.fromkeys(manifest for config in self.load_analysis_configs() for manifest in config.manifests))

    def load_analysis_configs(self) -> list[AnalysisConfig]:
        return list(self.outstanding.load_used_configs().values())

    # Flights and images

    def load_flights(self) -> dict[int, Flight]:
        rows = self.db.query("SELECT * FROM flights ORDER BY started")
        return {row["id"]: msgspec.convert(row, Flight, strict=False) for row in rows}

    def get_latest_flights(self) -> dict[str, Flight]:
        """Return each recorder's last flight, by insertion order since its clock may jump."""
        return {flight.recorder: flight for _, flight in sorted(self.load_flights().items())}

    def save_flight(self, flight: Flight) -> int:
        """Insert `flight`, or merge it into a stored flight that it overlaps or continues. Return the flight's ID."""
        for flight_id, stored in self.load_flights().items():
            first, second = sorted((stored, flight), key=lambda interval: interval.started)
            latest_start = first.ended + (0 if first.landed else _SAME_FLIGHT_GAP_S)
            if stored.recorder == flight.recorder and second.started <= latest_start:
                last = max(stored, flight, key=lambda interval: (interval.ended, interval.landed))
                merged = Flight(first.started, last.ended, last.landed, stored.recorder)
                if merged != stored:
                    self.upsert_row("flights", id=flight_id, **msgspec.structs.asdict(merged))
                return flight_id
        return self.upsert_row("flights", **msgspec.structs.asdict(flight))

    def delete_unused_flight(self, started: float) -> None:
        """Delete this recorder's flight that started within a second of `started`, unless a photo refers to it."""
        self.db.execute(
            "DELETE FROM flights WHERE recorder = ? AND abs(started - ?) < 1 "
            "AND NOT EXISTS (SELECT 1 FROM images WHERE flight = flights.id)",
            [self.id, started],
        )

    def load_image(self, image_id: str) -> Image | None:
        return next(iter(self._query_images("id = ?", image_id)), None)

    def load_images(self, *statuses: ImageStatus) -> list[Image]:
        """Return the images with one of `statuses`, or all images, ordered by ID for determinism."""
        status_values = [status.value for status in statuses or ImageStatus]
        return self._query_images(f"status IN ({', '.join('?' * len(status_values))}) ORDER BY id", *status_values)

    def load_images_by_arrival(self, start: float, end: float, recorder: str | None = None) -> list[Image]:
        where = "arrived BETWEEN ? AND ? AND recorder = ? ORDER BY arrived, name"
        return self._query_images(where, start, end, recorder or self.id)

    def count_images_by_status(self) -> Counter[ImageStatus]:
        rows = self.db.execute("SELECT status, count(*) FROM images GROUP BY status")
        return Counter({ImageStatus(status): count for status, count in rows})

    def save_image(self, image: Image) -> None:
        row = msgspec.to_builtins(image) | {"path": os.fsencode(image.path)}
        row |= {name: to_json(row[name]) for name in _JSON_COLUMNS if row[name] is not None}
        with self.open_transaction():
            self.upsert_row("images", **row)
            if image.status not in (ImageStatus.WAITING, ImageStatus.DONE):
                self.db.execute("DELETE FROM queue WHERE image = ?", [image.id])

    def load_measured_qualities(self, images: list[Image]) -> dict[str, ImageQuality]:
        """Return the stored single-image measurements of `images` by image ID, without the relative blur rule."""
        query = "SELECT * FROM conditions WHERE image IN (SELECT value FROM json_each(?))"
        rows = self.db.execute(query, [to_json([image.id for image in images])])
        return {image_id: msgspec.json.decode(text, type=ImageQuality) for image_id, text in rows}

    def save_image_quality(self, image: Image, quality: ImageQuality) -> None:
        self.upsert_row("conditions", image=image.id, condition=to_json(quality))

    def load_missed_triggers(self) -> list[Pose]:
        """Return the camera pose at each trigger that produced no photo."""
        rows = self.db.execute("SELECT pose FROM missed ORDER BY id")
        return [msgspec.json.decode(text, type=Pose) for (text,) in rows]

    def save_missed_trigger(self, timestamp: float, pose: Pose) -> None:
        self.upsert_row("missed", id=f"{self.id} {timestamp:.1f}", pose=to_json(pose))

    def load_images_by_rowid(self, rowids: list[int]) -> list[Image]:
        return self._query_images("rowid IN (SELECT value FROM json_each(?)) ORDER BY rowid", to_json(rowids))

    def delete_image(self, image: Image) -> None:
        self.db.execute("DELETE FROM images WHERE id = ?", [image.id])

    def get_image_path(self, image: Image) -> Path:
        return (self.directory / image.path).absolute()

    def load_file_record(self, path: Path) -> tuple[str, str] | None:
        """Return the signature and image ID that `path` had when it was last read."""
        query = "SELECT signature, image FROM files WHERE path = ?"
        return next(self.db.execute(query, [os.fsencode(path)]), None)

    def save_file_record(self, path: Path, signature: str, image_id: str) -> None:
        self.upsert_row("files", path=os.fsencode(path), signature=signature, image=image_id)

    def load_replaced_signatures(self) -> dict[str, str]:
        """Return, by image ID, the signature of the file that was found to have other content."""
        return self._load_value("replaced_files", dict[str, str]) or {}

    def save_replaced_signatures(self, signatures: dict[str, str]) -> None:
        self._save_value("replaced_files", signatures)

    # The task queue and its results

    def load_queued_tasks(self, limit: int) -> list[AnalysisTask]:
        rows = self.db.execute("SELECT task FROM queue ORDER BY rowid LIMIT ?", [limit])
        return [msgspec.json.decode(text, type=AnalysisTask) for (text,) in rows]

    def load_unplanned_images(self) -> list[Image]:
        condition = "status = 'waiting' AND pose IS NOT NULL AND id NOT IN (SELECT image FROM queue)"
        return self._query_images(f"{condition} ORDER BY arrived, name")

    def clear_queue(self) -> None:
        self.db.execute("DELETE FROM queue")

    def count_queued_tasks(self) -> int:
        return self.db["queue"].count

    def enqueue_tasks(self, image: Image, tasks: list[AnalysisTask]) -> None:
        """Replace the queued tasks of `image` with `tasks`. If `tasks` is empty, mark the image as done."""
        with self.open_transaction():
            self.db.execute("DELETE FROM queue WHERE image = ?", [image.id])
            for task in tasks:
                self.upsert_row("queue", image=task.image, part=task.part, task=to_json(task))
            self.save_image(image.replace_fields(status=ImageStatus.WAITING if tasks else ImageStatus.DONE))

    def complete_task(
        self, task: AnalysisTask, config: AnalysisConfig, observation: Observation, preview: bytes
    ) -> None:
        """Store `observation` and dequeue `task` in one transaction."""
        with self.open_transaction():
            self.upsert_row("models", sha256=config.sha256, manifest=to_json(config))
            key = {"image": task.image, "part": task.part, "task": to_json(task)}
            result = {"observation": serialization.encode_msgpack(observation), "preview": preview}
            self.upsert_row("analyses", **key, model=config.sha256, **result, synced=False)
            self.db.execute("DELETE FROM queue WHERE image = :image AND task = :task", key)
            self.db.execute(
                "UPDATE images SET status = 'done' WHERE id = :id AND status = 'waiting' "
                "AND NOT EXISTS (SELECT 1 FROM queue WHERE image = :id)",
                {"id": task.image},
            )

    def load_completed_tasks(self, image: Image, model_sha256: str | None) -> dict[int, AnalysisTask]:
        """Return the completed tasks of `image` by part, for `model_sha256` or, if it is None, for any model."""
        query = "SELECT part, task FROM analyses WHERE image = ? AND model = coalesce(?, model)"
        rows = self.db.execute(query, [image.id, model_sha256])
        return {part: msgspec.json.decode(text, type=AnalysisTask) for part, text in rows}

    def load_observations(self, image: Image) -> Iterator[tuple[AnalysisTask, Observation]]:
        query = "SELECT task, observation FROM analyses WHERE image = ? ORDER BY part"
        for task, observation in self.db.execute(query, [image.id]):
            yield msgspec.json.decode(task, type=AnalysisTask), serialization.decode_msgpack(observation, Observation)

    def load_preview(self, task: AnalysisTask) -> bytes:
        query = "SELECT preview FROM analyses WHERE image = ? AND part = ?"
        return bytes(self.db.execute(query, [task.image, task.part]).fetchone()[0])

    def _query_images(self, where: str, *values: object) -> list[Image]:
        return list(map(decode_image_row, self.db.query(f"SELECT * FROM images WHERE {where}", values)))


def decode_image_row(row: dict[str, Any]) -> Image:
    nested = {name: msgspec.json.decode(row[name]) for name in _JSON_COLUMNS if row[name]}
    return msgspec.convert(row | nested | {"path": os.fsdecode(row["path"])}, Image)


def _decode_section_row(row: dict[str, Any]) -> Section:
    """Decode `row`. It may lack the columns of format 2, because a reader does not migrate a survey."""
    fields: dict[str, Any] = {name: row.get(name) for name in Section.__struct_fields__}
    fields["shape"] = shapely.from_wkb(row["shape"])
    if fields["slab_size_m"]:
        fields["slab_size_m"] = msgspec.json.decode(fields["slab_size_m"], type=tuple[float, float])
    return Section(**fields)
