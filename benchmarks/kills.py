"""SIGKILL one or all of the daemon's processes at random times in a flight, and compare the inventories.

Telemetry sent while no process listens is lost, as on an aircraft. Photos from that interval must stay unlocated until
the autopilot's own log geotags them. The flight and the models are tiny, the daemon's clock is stepped, and its
processes are forks of one that has already imported the application.
"""

import contextlib
import multiprocessing
import os
import random
import shutil
import sys
import time
import traceback
from functools import partial
from pathlib import Path

import psutil

from benchmarks import processes
from benchmarks.common import make_seed_parser, make_temporary_directory, read_features, run_pavescout
from benchmarks.daemon_harness import DaemonHarness, load_replay_events, wait_until
from pavescout.simulation.output import LOG_FILE
from tests.support.fork_server import ForkServer
from tests.support.tiny_surveys import write_tiny_flight, write_tiny_models

PHOTO_COUNT = 4
OUTAGE_RANGE_S = (1, 3)  # A fork restarts at once, whereas a new interpreter takes this long.
FAILURE_DIRECTORY = Path("out/failed-flights")


def write_inputs(directory):
    """Write the flight and its models, and return the daemon's options."""
    write_tiny_flight(directory, -3, PHOTO_COUNT)
    write_tiny_models(directory / "models")
    roles = {"model": "red", "marking_detector": "detector", "marking_segmenter": "segmenter"}
    lines = [f"{setting} = 'models/{name}.json'" for setting, name in roles.items()]
    (directory / "settings.toml").write_text("\n".join(["[analysis]", "backend = 'cpu'", *lines]))
    return "--settings", directory / "settings.toml"


def run_flight_with_kills(input_directory, output_directory, seed, *options):
    """Return the final inventory, the in-flight poses and the unlocated photo count. `seed=None` kills nothing."""
    events, rng = load_replay_events(input_directory), random.Random(seed)
    photo_count = sum(isinstance(payload, Path) for _, payload in events)
    with DaemonHarness(output_directory, *options, stepped=True) as harness:
        lost_links = set()

        def kill_random_process(kill_index):
            time.sleep(rng.uniform(0, 0.06))  # so that the kill falls anywhere in the daemon's loop
            target = rng.choice(["all", "main", "child", "child", "child"])
            if target == "all":
                harness.kill_process_group()
            elif target == "main":
                harness.process.kill()
                harness.process.wait()
            elif children := harness.list_children():
                with contextlib.suppress(psutil.NoSuchProcess):
                    is_link = bool((child := rng.choice(children)).net_connections("udp"))
                    child.kill()
                    if not is_link:
                        return
            lost_links.add(kill_index)

        def end_outage(kill_index):
            lost_links.discard(kill_index)
            if harness.process.poll() is not None:
                harness.start_daemon().wait_for_link()

        send_packet, flight_end_s = harness.send_packet, events[-1][0]
        harness.send_packet = lambda packet: lost_links or send_packet(packet)
        for kill_index in range(0 if seed is None else rng.randint(1, 3)):
            kill_time_s = rng.uniform(0, flight_end_s)
            events.append((kill_time_s, partial(kill_random_process, kill_index)))
            events.append((kill_time_s + rng.uniform(*OUTAGE_RANGE_S), partial(end_outage, kill_index)))
        harness.start_daemon().wait_for_link()
        harness.replay_events(sorted(events, key=lambda event: event[0]))
        harness.wait_for_link()
        wait_until(lambda: harness.count_images() >= photo_count)
        harness.stop_daemon()
        unlocated_count = harness.count_images("unplaced")
        in_flight_poses = dict(harness.query_database("SELECT id, pose FROM images WHERE pose IS NOT NULL"))
        if unlocated_count:
            run_pavescout("report", harness.survey_directory, "--log", input_directory / LOG_FILE)
        assert harness.query_database("PRAGMA integrity_check") == [("ok",)]
        return read_inventory(harness.survey_directory), in_flight_poses, unlocated_count


def read_inventory(survey_directory):
    return {name: read_features(survey_directory / f"{name}.geojson") for name in ("cracks", "photos", "units")}


def main():
    seeds = range(*make_seed_parser(__doc__, (0, 1000)).parse_args().seeds)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    server = ForkServer.start_server()
    processes.start_module, multiprocessing.get_context("spawn").Process = server.start_module, server.create_process
    identical_count = log_count = 0
    with make_temporary_directory() as directory:
        options = write_inputs(input_directory := directory / "inputs")
        expected, expected_poses, _ = run_flight_with_kills(input_directory, directory / "undisturbed", None, *options)
        assert expected["cracks"] and len(expected_poses) == PHOTO_COUNT
        for seed in seeds:
            try:
                actual, poses, unlocated_count = run_flight_with_kills(
                    input_directory, directory / "killed", seed, *options
                )
            except (AssertionError, RuntimeError, TimeoutError):
                print(f"seed {seed}: FAILED\n{traceback.format_exc()}", flush=True)
            else:
                differences = [name for name in expected if actual[name] != expected[name]]
                differences += [] if poses.items() <= expected_poses.items() else ["poses"]
                result = f"DIFFERENT {', '.join(differences)}" if differences else "identical"
                print(f"seed {seed}: {result}, {unlocated_count} held", flush=True)
                for name in ("undisturbed", "killed") if differences else ():
                    shutil.copytree(directory / name, FAILURE_DIRECTORY / str(seed) / name, dirs_exist_ok=True)
                identical_count, log_count = identical_count + (not differences), log_count + bool(unlocated_count)
            shutil.rmtree(directory / "killed", ignore_errors=True)
    print(f"{identical_count} of {len(seeds)} runs identical; {log_count} needed the autopilot's log")
    sys.exit(identical_count != len(seeds))


if __name__ == "__main__":
    main()
