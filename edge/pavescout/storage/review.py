"""Storage of user input: corrections, field inspections and custom deduct curves."""

import secrets
import time

import msgspec

from pavescout.storage.records.corrections import Correction
from pavescout.storage.records.pci import ChartLibrary, Inspection
from pavescout.storage.repository import Repository, to_json

_IS_IN_LAST_STEP = "made = (SELECT max(made) FROM corrections WHERE NOT undone)"


class ReviewRepository(Repository):
    def load_corrections(self) -> list[Correction]:
        """Return the corrections that are not undone, oldest first."""
        query = "SELECT correction FROM corrections WHERE NOT undone ORDER BY made, id"
        return [msgspec.json.decode(text, type=Correction) for (text,) in self.db.execute(query)]

    def load_last_step(self) -> list[Correction]:
        """Return the corrections that `undo_last_correction` would undo."""
        query = f"SELECT correction FROM corrections WHERE {_IS_IN_LAST_STEP} ORDER BY id"
        return [msgspec.json.decode(text, type=Correction) for (text,) in self.db.execute(query)]

    def add_correction(self, *corrections: Correction) -> None:
        """Store `corrections` as one undo step: they share a timestamp, and their ids keep their order."""
        # The timestamp must increase even if the system clock was set back.
        (latest,) = self.db.execute("SELECT coalesce(max(made), 0) FROM corrections").fetchone()
        step_id, timestamp = secrets.token_hex(8), max(time.time(), latest + 0.001)
        with self.open_transaction():
            for index, correction in enumerate(corrections):
                row = {"id": f"{step_id}{index:06x}", "made": timestamp, "undone": 0}
                self.upsert_row("corrections", **row, correction=to_json(correction))

    def undo_last_correction(self) -> None:
        """Mark the last step's corrections as undone. Their rows remain, so that a sync does not restore them."""
        self.db.execute(f"UPDATE corrections SET undone = 1 WHERE {_IS_IN_LAST_STEP}")

    def load_inspections(self) -> list[Inspection]:
        return self._load_value("inspections", list[Inspection]) or []

    def save_inspections(self, inspections: list[Inspection]) -> None:
        self._save_value("inspections", inspections)

    def load_custom_charts(self) -> ChartLibrary:
        return self._load_value("charts", ChartLibrary) or {}

    def save_custom_charts(self, charts: ChartLibrary) -> None:
        self._save_value("charts", charts)
