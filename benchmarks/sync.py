"""Sync against a real OpenSSH server on loopback: killed at random, and timed beside scp."""

import argparse
import contextlib
import hashlib
import os
import random
import shutil
import signal
import sqlite3
import statistics
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import psutil

from benchmarks.common import PAVESCOUT_COMMAND, make_temporary_directory, measure_seconds, run_pavescout
from benchmarks.daemon_harness import SMALL_FLIGHT, DaemonHarness, load_replay_events, wait_until
from benchmarks.ssh import SshServer
from pavescout.simulation.output import write_flight
from pavescout.simulation.scene import Scene, SceneSpec

TABLES = ("images", "flights", "analyses", "conditions", "features", "ties", "models", "missed")
GATE_TIMEOUT_S = 180


def read_synced_contents(survey_directory):
    """Return the synced table rows and the hashes of all photo and telemetry files, after integrity checks."""
    with contextlib.closing(sqlite3.connect(survey_directory / "survey.sqlite")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert connection.execute("PRAGMA foreign_key_check").fetchall() == []
        contents = {table: set(connection.execute(f"SELECT * FROM {table}")) for table in TABLES}
    for path in [*survey_directory.glob("photos/*"), *survey_directory.glob("telemetry/*/*")]:
        contents[path.relative_to(survey_directory)] = hashlib.sha256(path.read_bytes()).hexdigest()
    return contents


def interrupt_sync(server, source, directory, rng, on_first_write):
    """Start a sync and kill it, or only its ssh, soon after it begins to write. Return whether it failed."""
    command = [*PAVESCOUT_COMMAND, "sync", server.format_address(source), directory, *server.options]
    null_streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(map(str, command), start_new_session=True, **null_streams) as process:
        trigger_name = rng.choice([".sync.lock", "survey.sqlite-wal", "photos"])
        while process.poll() is None and not (directory / trigger_name).exists():
            time.sleep(0.002)
        on_first_write()
        time.sleep(rng.uniform(0, 0.08))
        with contextlib.suppress(ProcessLookupError, psutil.NoSuchProcess):
            if rng.random() < 0.3:
                for ssh in psutil.Process(process.pid).children():
                    ssh.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)
    return process.returncode != 0


def run_interrupted_syncs(server, directory, kill_count):
    """Return how many of `kill_count` killed syncs resumed to the expected contents, and the attempt count."""
    scene = Scene.from_seed(SceneSpec(length_m=16 + 7 * kill_count, width_m=5), seed=3)
    write_flight(scene, SMALL_FLIGHT, directory)
    for photo in (directory / "photos").iterdir():  # pad the files, so that kills occur mid-transfer
        photo.write_bytes(photo.read_bytes() + bytes(2_000_000 if kill_count < 10 else 300_000) + b"\xff\xd9")
    events, rng = load_replay_events(directory), random.Random(0)
    # The stepped flight pauses until each sync writes, so that a slow machine cannot finish the flight first.
    permits, kills_finished, end_s = threading.Semaphore(0), threading.Event(), events[-1][0]
    wait_for_sync = partial(permits.acquire, timeout=GATE_TIMEOUT_S)
    gates = [(end_s * (0.4 + 0.5 * index / kill_count), wait_for_sync) for index in range(kill_count)]
    gates.append((0.9 * end_s, partial(kills_finished.wait, GATE_TIMEOUT_S)))
    with DaemonHarness(directory, stepped=True) as harness, ThreadPoolExecutor(1) as executor:
        harness.start_daemon().wait_for_link()
        flight = executor.submit(harness.replay_events, sorted(events + gates, key=lambda event: event[0]))
        wait_until(lambda: harness.count_images("done") > 1)
        destinations, attempt_count = [], 0
        while len(destinations) < kill_count:
            attempt_count += 1
            assert not flight.done(), "the flight ended before the kills did"
            destination = directory / f"laptop{attempt_count}"
            if interrupt_sync(server, harness.survey_directory, destination, rng, permits.release):
                destinations.append(destination)
        kills_finished.set()
        flight.result()
        harness.stop_daemon()
    for destination in [*destinations, directory / "undisturbed"]:
        run_pavescout("sync", server.format_address(harness.survey_directory), destination, *server.options)
    expected = read_synced_contents(directory / "undisturbed")
    assert len(expected["analyses"]) == len(list((directory / "photos").iterdir()))
    return sum(read_synced_contents(destination) == expected for destination in destinations), attempt_count


def measure_after_flush(action):
    os.sync()
    return measure_seconds(action)


def time_transfer(server, directory, photo_count=600, megabytes=5):
    scene = Scene.from_seed(SceneSpec(length_m=photo_count * 1.92 - 1, width_m=4), seed=4)
    flight = replace(SMALL_FLIGHT, photo_px=(320, 240), gsd_mm=20, overlap=0.6)
    write_flight(scene, flight, directory, geotagged=True)
    padding = os.urandom(megabytes * 10**6).replace(b"\xff", b"\x00") + b"\xff\xd9"
    for photo in (directory / "photos").iterdir():
        photo.write_bytes(photo.read_bytes() + padding)
    run_pavescout("process", directory / "photos", "--out", survey := directory / "survey")

    sync_arguments = ["sync", server.format_address(survey), directory / "laptop", *server.options]
    scp_command = ["scp", "-qr", "-P", str(server.port), "-i", server.key_path]
    scp_command += [f"-oUserKnownHostsFile={server.known_hosts}"]
    scp_command += [server.format_address(directory / "photos"), directory / "laptop"]
    rounds = []
    for _ in range(3):
        scp_s = measure_after_flush(lambda: subprocess.run(scp_command, check=True))
        shutil.rmtree(directory / "laptop")
        results_s = measure_after_flush(lambda: run_pavescout(*sync_arguments, "--results-only"))
        files_s, no_change_s = (measure_after_flush(lambda: run_pavescout(*sync_arguments)) for _ in range(2))
        rounds.append((scp_s, results_s, files_s, no_change_s))
        shutil.rmtree(directory / "laptop")
    scp_s, results_s, files_s, no_change_s = map(statistics.median, zip(*rounds, strict=True))
    size_mb = sum(photo.stat().st_size for photo in (directory / "photos").iterdir()) / 1e6
    print(f"{len(list((directory / 'photos').iterdir()))} photos, {size_mb:.0f} MB, median of 3")
    print(f"scp {size_mb / scp_s:.0f} MB/s; sync {size_mb / files_s:.0f} MB/s, {scp_s / files_s:.0%} of it")
    print(f"Results alone {results_s:.2f} s; nothing new {no_change_s:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["kills", "speed"])
    part = parser.parse_args().part
    with make_temporary_directory() as temporary_path, SshServer(temporary_path) as server:
        if part == "speed":
            time_transfer(server, temporary_path)
        else:
            identical_count, attempt_count = run_interrupted_syncs(server, temporary_path, 50)
            print(f"{identical_count} of 50 killed syncs ended identical ({attempt_count - 50} more beat their kill)")


if __name__ == "__main__":
    main()
