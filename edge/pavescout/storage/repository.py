"""The base class of the repositories: transactions, upserts and the survey's key-value table."""

from contextlib import AbstractContextManager
from typing import Any

import msgspec
from sqlite_utils import Database


class Repository:
    def __init__(self, db: Database) -> None:
        self.db = db

    def open_transaction(self) -> AbstractContextManager[object]:
        return self.db.atomic()

    def _load_value[T](self, key: str, value_type: type[T]) -> T | None:
        row = self.db.execute("SELECT value FROM survey WHERE key = ?", [key]).fetchone()
        return msgspec.json.decode(row[0], type=value_type) if row else None

    def _save_value(self, key: str, value: object) -> None:
        self.upsert_row("survey", key=key, value=to_json(value))

    def upsert_row(self, table: str, **row: Any) -> int:
        # Table.upsert inspects the schema on each call, which costs more than the write.
        columns, placeholders = ", ".join(row), ", ".join("?" * len(row))
        updates = ", ".join(f"{name} = excluded.{name}" for name in row)
        statement = f"INSERT INTO {table} ({columns}) VALUES ({placeholders}) ON CONFLICT DO UPDATE SET {updates}"
        return self.db.execute(statement, list(row.values())).lastrowid or 0


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()
