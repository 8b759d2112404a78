import pytest

from benchmarks.daemon_harness import DaemonHarness


@pytest.fixture
def harness(tmp_path):
    """Override the shared fixture with one on the stepped clock, so that CPU load cannot change timestamps."""
    with DaemonHarness(tmp_path, stepped=True) as harness:
        yield harness
