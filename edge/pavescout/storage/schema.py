"""The tables of survey.sqlite, as migrations. docs/files.md describes them."""

from sqlite_utils import Database, Migrations

FORMAT_VERSION = 2
"""The number of migrations. Any change to what is stored, in JSON or msgpack too, adds one."""

FORMAT_VERSION_QUERY = """
SELECT max(user_version, (SELECT count(*) FROM _sqlite_migrations)) AS format
FROM pragma_user_version
"""

migrations = Migrations("pavescout")


@migrations(name="create_survey")  # The name is stored in each survey.
def create_survey(db: Database) -> None:
    for statement in _INITIAL_SCHEMA.split(";"):
        db.execute(statement)
    db.execute("PRAGMA user_version = 1")


@migrations(name="add_section_attributes")
def add_section_attributes(db: Database) -> None:
    """Format 2. Its new JSON and msgpack fields have defaults, so no row is rewritten."""
    for column in ("branch", "use", "slab_size_m"):
        db.execute(f"ALTER TABLE sections ADD COLUMN {column} TEXT")
    db.execute("PRAGMA user_version = 2")


_INITIAL_SCHEMA = """
CREATE TABLE survey (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE sections (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    shape BLOB NOT NULL,
    standard TEXT,
    surface TEXT,
    paver_id TEXT,
    synced_from TEXT
);
CREATE TABLE flights (
    id INTEGER PRIMARY KEY,
    started REAL NOT NULL,
    ended REAL NOT NULL,
    landed INTEGER NOT NULL,
    recorder TEXT NOT NULL
);
CREATE TABLE images (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    path BLOB NOT NULL,
    status TEXT NOT NULL,
    reason TEXT,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    camera_time TEXT,
    recorder TEXT,
    arrived REAL,
    trigger REAL,
    exposed REAL,
    flight INTEGER REFERENCES flights,
    lens TEXT,
    pose TEXT,
    georeference TEXT,
    gsd_m REAL
);
CREATE INDEX images_by_status ON images (status);
CREATE INDEX images_by_arrival ON images (arrived);
CREATE TABLE files (
    path BLOB PRIMARY KEY,
    signature TEXT NOT NULL,
    image TEXT NOT NULL REFERENCES images ON DELETE CASCADE
);
CREATE TABLE queue (
    image TEXT NOT NULL REFERENCES images ON DELETE CASCADE,
    part INTEGER NOT NULL,
    task TEXT NOT NULL,
    PRIMARY KEY (image, part)
);
CREATE TABLE analyses (
    image TEXT NOT NULL REFERENCES images ON DELETE CASCADE,
    part INTEGER NOT NULL,
    task TEXT NOT NULL,
    model TEXT NOT NULL REFERENCES models,
    synced INTEGER NOT NULL,
    observation BLOB NOT NULL,
    preview BLOB NOT NULL,
    PRIMARY KEY (image, part)
);
CREATE TABLE conditions (
    image TEXT PRIMARY KEY REFERENCES images ON DELETE CASCADE, condition TEXT NOT NULL
);
CREATE TABLE missed (id TEXT PRIMARY KEY, pose TEXT NOT NULL);
CREATE TABLE features (
    image TEXT PRIMARY KEY REFERENCES images ON DELETE CASCADE, features BLOB NOT NULL
);
CREATE TABLE ties (
    first TEXT NOT NULL REFERENCES images ON DELETE CASCADE,
    second TEXT NOT NULL REFERENCES images ON DELETE CASCADE,
    ties BLOB NOT NULL,
    PRIMARY KEY (first, second)
);
CREATE TABLE geometry (
    image TEXT NOT NULL REFERENCES images ON DELETE CASCADE,
    stage TEXT NOT NULL,
    geometry TEXT NOT NULL,
    PRIMARY KEY (image, stage)
);
CREATE TABLE corrections (
    id TEXT PRIMARY KEY, made REAL NOT NULL, undone INTEGER NOT NULL, correction TEXT NOT NULL
);
CREATE TABLE models (sha256 TEXT PRIMARY KEY, manifest TEXT NOT NULL)
"""
