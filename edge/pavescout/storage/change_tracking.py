"""Incremental tracking of located, quality-checked photos, at a cost independent of the survey's size."""

from collections import deque

from pavescout.storage.repository import to_json
from pavescout.storage.survey import Survey

# Temporary triggers belong to this connection and do not modify the file.
_SQL_TRIGGERS = {
    "photo_added": "INSERT ON images BEGIN SELECT mark_dirty(NEW.rowid)",
    "photo_changed": "UPDATE ON images BEGIN SELECT mark_dirty(NEW.rowid)",
    "photo_inspected": "INSERT ON conditions BEGIN SELECT mark_dirty(rowid) FROM images WHERE id = NEW.image",
}


class PhotoChangeTracker:
    """Requires the survey's writer connection. Photos are identified by rowid, which gives insertion order."""

    def __init__(self, survey: Survey) -> None:
        self._db = db = survey.db
        self._dirty_rowids = {rowid for (rowid,) in db.execute("SELECT rowid FROM images")}
        self._usable_rowids: set[int] = set()
        self._located_rowids: set[int] = set()
        self._analysed_rowids: set[int] = set()
        self.newly_located_rowids: deque[int] = deque()
        self.newly_analysed_rowids: deque[int] = deque()
        db.conn.create_function("mark_dirty", 1, self._dirty_rowids.add)
        for name, action in _SQL_TRIGGERS.items():
            db.execute(f"CREATE TEMP TRIGGER {name} AFTER {action}; END")

    def poll_changes(self) -> int:
        """Queue each photo once when located and once when analysed. Return the number of usable photos."""
        rows = self._db.execute(
            "SELECT images.rowid, status = 'done' FROM json_each(?) "
            "CROSS JOIN images ON images.rowid = value JOIN conditions ON image = images.id "
            "WHERE pose IS NOT NULL AND status IN ('waiting', 'done')",
            [to_json(sorted(self._dirty_rowids))],
        ).fetchall()
        self._usable_rowids -= self._dirty_rowids
        self._dirty_rowids.clear()
        for rowid, is_done in rows:
            self._usable_rowids.add(rowid)
            if rowid not in self._located_rowids:
                self._located_rowids.add(rowid)
                self.newly_located_rowids.append(rowid)
            if is_done and rowid not in self._analysed_rowids:
                self._analysed_rowids.add(rowid)
                self.newly_analysed_rowids.append(rowid)
        return len(self._usable_rowids)
