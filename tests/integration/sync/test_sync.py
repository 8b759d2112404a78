"""`pavescout sync` and `pavescout free`, from a local directory and over SSH."""

import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
import shapely

from benchmarks.common import read_features, read_total_crack_length, run_pavescout
from benchmarks.daemon_harness import SMALL_FLIGHT, DaemonHarness, wait_until
from benchmarks.sync import read_synced_contents, run_interrupted_syncs
from pavescout import api
from pavescout.simulation.output import write_flight
from pavescout.storage.database import open_writer
from pavescout.storage.records.site import Section


@pytest.fixture(scope="module")
def completed_flight(simulation, tmp_path_factory):
    """The harness of a daemon that has processed the simulated flight and stopped."""
    with DaemonHarness(tmp_path_factory.mktemp("flown"), stepped=True) as harness:
        harness.start_daemon().wait_for_link()
        harness.replay_events(simulation.events)
        wait_until(lambda: harness.count_images("done") == len(simulation.shots), 180)
        harness.stop_daemon()
    return harness


@pytest.fixture
def source_directory(completed_flight, tmp_path):
    """A copy of the aircraft's survey directory, with shell metacharacters in its name."""
    return shutil.copytree(completed_flight.survey_directory, tmp_path / "it's a card $(x)")


def execute_sql(directory, statement):
    with closing(sqlite3.connect(directory / "survey.sqlite")) as db, db:
        return db.execute(statement).fetchall()


def list_file_names(directory):
    return sorted(path.name for path in directory.iterdir())


def report_cracks(directory):
    run_pavescout("report", directory)
    return read_features(directory / "cracks.geojson")


def test_unknown_or_changed_host_key_is_rejected(sshd, source_directory, tmp_path):
    other_key = f"[127.0.0.1]:{sshd.port} {sshd.key_path.with_suffix('.pub').read_text()}"
    for known_hosts_text in ("", other_key):
        (known_hosts_path := tmp_path / "known hosts").write_text(known_hosts_text)
        options = [*sshd.options[:4], "--known-hosts", known_hosts_path]
        result = run_pavescout(
            "sync", sshd.format_address(source_directory), tmp_path / "laptop", *options, check=False
        )
        assert "host key is unknown or has changed" in result.stderr
        assert known_hosts_path.read_text() == known_hosts_text
    assert not (tmp_path / "laptop").exists()


def test_syncs_killed_while_the_daemon_writes_resume_to_identical_contents(sshd, tmp_path):
    assert run_interrupted_syncs(sshd, tmp_path, 4)[0] == 4


def test_second_aircraft_is_merged_and_local_results_are_preserved(source_directory, simulation, tmp_path):
    destination = tmp_path / "laptop"
    run_pavescout("sync", source_directory, destination)
    execute_sql(destination, "INSERT INTO geometry SELECT image, 'refined', geometry FROM geometry")
    execute_sql(destination, "UPDATE analyses SET synced = 0")
    queries = "SELECT * FROM geometry WHERE stage = 'refined'", "SELECT image, task FROM analyses"
    rows_before = [set(execute_sql(destination, query)) for query in queries]
    execute_sql(source_directory, "INSERT INTO geometry SELECT image, 'refined', '{}' FROM geometry")
    execute_sql(source_directory, "UPDATE analyses SET task = task || ' '")

    write_flight(simulation.scene, replace(SMALL_FLIGHT, speed_m_s=2.5), tmp_path / "sim")
    other_source = tmp_path / "other"
    run_pavescout(
        "replay", tmp_path / "sim/flight.tlog", "--photos", tmp_path / "sim/photos", "--out", other_source, "--speed", 6
    )
    for source in (other_source, source_directory):
        run_pavescout("sync", source, destination)
    assert all(rows <= set(execute_sql(destination, query)) for rows, query in zip(rows_before, queries, strict=True))
    assert execute_sql(destination, "SELECT count(*) FROM images GROUP BY flight") == [(11,), (11,)]
    assert len(list_file_names(destination / "telemetry")) == 2
    report_cracks(destination)
    assert read_total_crack_length(destination) == pytest.approx(simulation.true_length_m, rel=0.04)


def test_corrupt_destination_files_are_repaired_and_corrupt_source_files_rejected(source_directory, tmp_path):
    run_pavescout("sync", source_directory, destination := tmp_path / "laptop")
    expected = read_synced_contents(destination)
    corrupt_photo, partial_photo, *_ = sorted((destination / "photos").iterdir())
    corrupt_photo.write_bytes(bytes(corrupt_photo.stat().st_size))
    os.utime(corrupt_photo, (5, 5))
    partial_photo.unlink()
    partial_photo.with_name(f".{partial_photo.name}.part").write_bytes(b"not its start")
    run_pavescout("sync", source_directory, destination)
    assert read_synced_contents(destination) == expected

    (source_directory / "photos" / corrupt_photo.name).write_bytes(b"corrupt")
    result = run_pavescout("sync", source_directory, tmp_path / "again", check=False)
    assert (result.returncode, "damaged at the source" in result.stderr) == (1, True)
    assert len(list_file_names(tmp_path / "again/photos")) == 10


def test_remote_names_cannot_write_outside_the_destination(source_directory, tmp_path):
    destination = tmp_path / "deep" / "laptop"
    photo = sorted((source_directory / "photos").iterdir())[0]
    photo.rename(tmp_path / "outside.jpg")
    execute_sql(source_directory, f"UPDATE images SET name = '../x', path = '../outside.jpg' WHERE id = '{photo.stem}'")
    (source_directory / "telemetry" / "..\\..\\x.tlog").write_text("odd")
    run_pavescout("sync", source_directory, destination)
    assert list_file_names(destination.parent) == ["laptop"]
    assert (destination / "photos" / photo.name).exists()
    assert len(list(destination.rglob("*.tlog"))) == 1

    execute_sql(source_directory, f"UPDATE images SET id = '../../x' WHERE id = '{photo.stem}'")
    assert "never writes" in run_pavescout("sync", source_directory, destination, check=False).stderr


@pytest.mark.parametrize("command", ["sync", "free"])
def test_identical_source_and_destination_are_rejected(source_directory, command):
    assert "same directory" in run_pavescout(command, source_directory, source_directory, check=False).stderr


def test_source_without_a_database_is_reported(tmp_path):
    assert "holds no survey.sqlite" in run_pavescout("sync", tmp_path, tmp_path / "x", check=False).stderr


def test_free_deletes_only_files_verified_at_the_destination(sshd, completed_flight, source_directory, tmp_path):
    photo_directory = shutil.copytree(completed_flight.photo_directory, tmp_path / "inbox")
    new_path_sql = f"replace(path, '{completed_flight.photo_directory}', '{photo_directory}')"
    execute_sql(source_directory, f"UPDATE files SET path = CAST({new_path_sql} AS BLOB)")
    (photo_directory / "SIM_0001.jpg").write_text("a later photo under an old name")
    arguments = [sshd.format_address(source_directory), destination := tmp_path / "laptop", *sshd.options]
    run_pavescout("sync", *arguments)
    assert run_pavescout("free", *arguments, check=False).returncode == 1  # not confirmed

    deleted_photo, corrupt_photo, *_ = sorted((destination / "photos").iterdir())
    stat = corrupt_photo.stat()
    corrupt_photo.write_bytes(bytes(stat.st_size))
    os.utime(corrupt_photo, (stat.st_atime, stat.st_mtime))
    assert "Nothing was removed" in run_pavescout("free", *arguments, "--yes", check=False).stderr
    assert len(list_file_names(source_directory / "photos")) == 11

    run_pavescout("sync", *arguments)
    deleted_photo.unlink()
    run_pavescout("free", *arguments, "--yes")
    assert list_file_names(source_directory / "photos") == [deleted_photo.name]
    assert list_file_names(photo_directory) == list_file_names(completed_flight.photo_directory)
    assert len(list_file_names(source_directory / "telemetry")) == 1
    assert report_cracks(source_directory) == read_features(completed_flight.survey_directory / "cracks.geojson")


def test_source_sites_are_merged_until_the_destination_defines_its_own(source_directory, simulation, tmp_path):
    def save_site(directory, name, *bounds):
        shape = shapely.transform(shapely.box(*bounds), simulation.scene.projection.to_degrees)
        with open_writer(directory) as survey:
            survey.save_sections([Section(name, shape)])

    def sync_and_list_sections(source):
        api.sync(source, tmp_path / "laptop", results_only=True)
        return [name for (name,) in execute_sql(tmp_path / "laptop", "SELECT name FROM sections")]

    other_source = shutil.copytree(source_directory, tmp_path / "other")
    execute_sql(other_source, """UPDATE survey SET value = '"0123456789abcdef"' WHERE key = 'id'""")
    save_site(source_directory, "A", -9, -9, 0, 9)
    save_site(other_source, "B", 0, -9, 9, 9)
    assert (sync_and_list_sections(source_directory), sync_and_list_sections(other_source)) == (["A"], ["A", "B"])
    save_site(tmp_path / "laptop", "mine", -5, -5, 5, 5)
    assert sync_and_list_sections(source_directory) == ["mine"]
