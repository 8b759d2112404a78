import multiprocessing
import os
import shutil
import signal
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

from benchmarks import processes
from benchmarks.daemon_harness import DaemonHarness, load_replay_events, simulate_small_flight
from benchmarks.ssh import SSHD_PATH, SshServer
from pavescout.simulation.scene import Scene
from tests.support.fork_server import ForkServer
from tests.support.reply_cache import install_reply_cache
from tests.support.requirements import require_or_skip

_SLOWEST_TEST_MODULES = ("test_field_guide", "test_daemon", "test_pilot_messages", "test_logs", "test_export")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# Background jobs of a shell ignore SIGINT. Subprocesses would inherit that, and tests stop servers with SIGINT.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """Run the slowest modules first, so that parallel workers finish at about the same time."""
    items.sort(key=lambda item: item.path.stem not in _SLOWEST_TEST_MODULES)


def use_fork_server(monkeypatch, server):
    monkeypatch.setattr(processes, "start_module", server.start_module)
    monkeypatch.setattr(multiprocessing.get_context("spawn"), "Process", server.create_process)


@pytest.fixture(scope="session", autouse=True)
def fork_server(tmp_path_factory):
    """Run commands, daemons and workers as forks, with one reply cache for all of xdist's workers."""
    base_directory = tmp_path_factory.getbasetemp()
    cache_directory = (base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory) / "replies"
    cache_directory.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # as the command does, before it imports NumPy
        server = ForkServer.start_server(partial(install_reply_cache, cache_directory))
        use_fork_server(monkeypatch, server)
        yield server


@pytest.fixture
def uncached_workers(fork_server, monkeypatch):
    """Make the workers compute every reply, for tests that interrupt their work."""
    use_fork_server(monkeypatch, replace(fork_server, initialisers=()))


@pytest.fixture(scope="session")
def real_data_directory():
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    require_or_skip(directory.is_dir(), "the real images and logs are not at ../shared/data")
    return directory


@dataclass
class SimulatedSurvey:
    directory: Path
    scene: Scene
    shots: list

    @property
    def photo_directory(self):
        return self.directory / "photos"

    @property
    def log_path(self):
        return self.directory / "flight.tlog"

    @property
    def events(self):
        return load_replay_events(self.directory)

    @property
    def true_length_m(self):
        return sum(crack.length_m for crack in self.scene.true_cracks)


@pytest.fixture(scope="session")
def simulation(tmp_path_factory):
    """A short simulated flight whose photos have no GPS tags."""
    directory = tmp_path_factory.mktemp("simulation")
    return SimulatedSurvey(directory, *simulate_small_flight(directory))


@pytest.fixture(scope="session")
def geotagged_simulation(tmp_path_factory):
    """The same flight as `simulation`, with the pose in each photo's metadata."""
    directory = tmp_path_factory.mktemp("geotagged")
    return SimulatedSurvey(directory, *simulate_small_flight(directory, geotagged=True))


@pytest.fixture
def harness(tmp_path):
    with DaemonHarness(tmp_path) as harness:
        yield harness


@pytest.fixture
def browser():
    require_or_skip(path := shutil.which("chromium"), "Chromium is not installed")
    offline_flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=offline_flags)


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    require_or_skip(SSHD_PATH, "the OpenSSH server is not installed")
    with SshServer(tmp_path_factory.mktemp("sshd")) as server:
        yield server
