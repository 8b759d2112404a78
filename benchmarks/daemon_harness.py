"""A real daemon, fed by a simulated autopilot and camera on loopback. The tests use it too."""

import contextlib
import os
import shutil
import socket
import sqlite3
import time
from itertools import pairwise
from pathlib import Path

import psutil

from benchmarks import processes
from benchmarks.stepped_time import SteppedTime
from pavescout.onboard.replay import build_replay_schedule
from pavescout.settings import Settings
from pavescout.simulation.flight import FlightSpec
from pavescout.simulation.output import LOG_FILE, PHOTO_DIRECTORY, write_flight
from pavescout.simulation.scene import Scene, SceneSpec

SMALL_SCENE = SceneSpec(length_m=16, width_m=5)
SMALL_FLIGHT = FlightSpec(photo_px=(800, 560), gsd_mm=10, height_m=8, speed_m_s=3)
STEP_S = 0.5


def simulate_small_flight(output_directory, seed=7, flight=SMALL_FLIGHT, **options):
    scene = Scene.from_seed(SMALL_SCENE, seed)
    return scene, write_flight(scene, flight, output_directory, **options)


def load_replay_events(simulation_directory):
    photo_paths = sorted((simulation_directory / PHOTO_DIRECTORY).iterdir())
    return build_replay_schedule(simulation_directory / LOG_FILE, photo_paths, Settings())


def find_free_port(socket_type=socket.SOCK_DGRAM):
    with socket.socket(type=socket_type) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout_s=60, interval_s=0.05):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s} s for {condition}")
        time.sleep(interval_s)
    return result


class DaemonHarness:
    def __init__(self, directory, *options, url=None, stepped=False):
        """With `stepped`, the daemon's clock follows the event times in `replay_events`, regardless of load."""
        self.photo_directory, self.survey_directory = Path(directory, "inbox"), Path(directory, "out")
        self.log_path = Path(directory, "log")
        self.photo_directory.mkdir(parents=True, exist_ok=True)
        self.port = find_free_port()
        self.arguments = ["run", "--mavlink", url or f"udpin:127.0.0.1:{self.port}"]
        self.arguments += ["--photos", self.photo_directory, "--out", self.survey_directory, *options]
        self.udp_socket = socket.socket(type=socket.SOCK_DGRAM)
        self.udp_socket.bind(("127.0.0.1", 0))
        self.process = None
        self.time_source = SteppedTime(Path(directory, "clock")).create() if stepped else None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill_process_group()
        self.udp_socket.close()

    def start_daemon(self, env=None):
        module, arguments, directory = "pavescout", self.arguments, None
        if self.time_source:
            module, arguments = "benchmarks.stepped_time", [self.log_path.with_name("clock"), *arguments]
            directory = Path(__file__).parents[1]
        self.log_path.touch()
        self.process = processes.start_module(module, arguments, self.log_path, self.log_path, env, directory)
        return self

    def wait_for_link(self):
        """Wait until the daemon's link process has bound its port, and return that process."""

        def find_link_process():
            assert self.process.poll() is None, self.log_path.read_text()
            with contextlib.suppress(psutil.Error):
                for child in self.list_children():
                    if any(connection.laddr.port == self.port for connection in child.net_connections("udp")):
                        return child
            return None

        return wait_until(find_link_process, 180)

    def list_children(self):
        """Return the other members of the daemon's process group."""
        children = []
        for pid in psutil.pids():
            with contextlib.suppress(ProcessLookupError, psutil.NoSuchProcess):
                if os.getpgid(pid) == self.process.pid != pid:
                    children.append(psutil.Process(pid))
        return children

    def send_packet(self, packet):
        self.udp_socket.sendto(packet, ("127.0.0.1", self.port))

    def deliver_photo(self, photo_path):
        shutil.copyfile(photo_path, self.photo_directory / photo_path.name)

    def replay_events(self, events, speed=1, send_packet=None, deliver_photo=None):
        """Deliver each (time, packet, photo path or callable) of `events`. A stepped harness ignores `speed`."""
        if self.time_source:
            self._replay_in_steps(events, send_packet, deliver_photo or self.deliver_photo)
            return
        origin_s = time.monotonic() - events[0][0] / speed
        for time_s, payload in events:
            time.sleep(max(0, origin_s + time_s / speed - time.monotonic()))
            if isinstance(payload, Path):
                (deliver_photo or self.deliver_photo)(payload)
            elif callable(payload):
                payload()
            else:
                (send_packet or self.send_packet)(payload)

    def advance_clock(self, seconds):
        self.time_source.set_time(self.time_source.get_time_s() + seconds, rate=1)

    def _replay_in_steps(self, events, send_packet, deliver_photo):
        """Send each step's frames while the clock is frozen. Afterwards it runs in real time."""
        clock, frames = self.time_source, []
        step_start_s = events[0][0]
        origin_s = clock.get_time_s() - step_start_s
        for (time_s, payload), (next_time_s, next_payload) in pairwise([*events, (None, None)]):
            if isinstance(payload, bytes):
                frames.append(payload)
                if isinstance(next_payload, bytes) and next_time_s - step_start_s < STEP_S:
                    continue
            clock.set_time(origin_s + time_s, rate=0)
            if frames:  # The link reads one datagram for each reading of the clock.
                for datagram in frames if send_packet else [b"".join(frames)]:
                    (send_packet or self.send_packet)(datagram)
                self._wait_for_iterations("link", "loop")
            elif isinstance(payload, Path):
                time.sleep(0.02)  # A file's change time lags by up to one kernel tick.
                deliver_photo(payload)
                self._wait_for_iterations("loop")
            else:
                payload()
            frames, step_start_s = [], time_s
        self.advance_clock(0)

    def _wait_for_iterations(self, *names):
        """Wait for one whole iteration of each of the daemon's named loops, unless it is down."""
        read_counter = self.time_source.read_counter
        expected = {name: read_counter(name) + 2 for name in names}

        def have_iterations_finished():
            return all(read_counter(name) >= count for name, count in expected.items())

        wait_until(lambda: self.process.poll() is not None or have_iterations_finished(), interval_s=0.01)

    def query_database(self, sql):
        try:
            uri = f"file:{self.survey_directory / 'survey.sqlite'}?mode=ro"
            with contextlib.closing(sqlite3.connect(uri, uri=True)) as connection:
                return connection.execute(sql).fetchall()
        except sqlite3.OperationalError:  # the database does not exist yet
            return []

    def count_images(self, status="%"):
        return len(self.query_database(f"SELECT id FROM images WHERE status LIKE '{status}'"))

    def stop_daemon(self, timeout_s=120):
        self.process.terminate()
        assert self.process.wait(timeout_s) == 0, self.log_path.read_text()
        assert "Traceback" not in self.log_path.read_text(), self.log_path.read_text()

    def kill_process_group(self):
        if self.process:
            processes.kill_process_group(self.process)
