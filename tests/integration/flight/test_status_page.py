"""The status page and its HTTP server."""

import http.client
import os
import subprocess
import time
from contextlib import closing
from urllib.parse import urlsplit

import msgspec
import pytest

from benchmarks.common import PAVESCOUT_COMMAND
from benchmarks.daemon_harness import wait_until
from pavescout.flight.status.server import resolve_access_token
from pavescout.flight.status.snapshot import CoverageMap, StatusSnapshot
from tests.support.status_server import run_status_server, write_snapshot

FLYING_SNAPSHOT = StatusSnapshot(
    running=True, link=True, flying=True, done=412, waiting=3, coverage_percent=68.4, open_m=1234,
    disk_free_gb=51.5, warnings=["Blur: slow to 4 m/s <b>now</b>"],
    map=CoverageMap(
        good=[[[0, 0], [140, 40], [136, 55], [-4, 15]]],
        gaps=[[[140, 40], [200, 57], [196, 72], [136, 55]]],
        aircraft=(138, 47),
    ),
)  # fmt: skip
GO_SNAPSHOT = StatusSnapshot(running=True, link=True, done=11, coverage_percent=100, verdict="GO: 100% covered")


def get_status_code(port, path, method="GET", **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, headers=headers)
        return connection.getresponse().status


def test_page_fits_a_phone_viewport_updates_and_becomes_stale(browser, tmp_path):
    write_snapshot(tmp_path, FLYING_SNAPSHOT)
    command = [*PAVESCOUT_COMMAND, "status", tmp_path, "--serve", "--port", "0", "--token", "a b"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            assert urlsplit(url).hostname == "127.0.0.1"
            page = browser.new_page(viewport={"width": 375, "height": 667}, is_mobile=True)
            requested_hosts = []
            page.on("request", lambda request: requested_hosts.append(urlsplit(request.url).hostname))
            write_snapshot(tmp_path, FLYING_SNAPSHOT)
            page.goto(url)
            page.get_by_text("Flying").wait_for()
            assert (page.inner_text("#coverage"), page.inner_text("#done")) == ("68 %", "412")
            assert page.inner_text("#warnings") == FLYING_SNAPSHOT.warnings[0]
            assert page.evaluate("document.documentElement.scrollWidth") <= 375
            assert page.evaluate("getComputedStyle(done).fontSize") == "36.8px"
            assert page.locator("#good").bounding_box()["width"] > 200
            assert page.locator("#gaps").bounding_box()["y"] < 667

            write_snapshot(tmp_path, msgspec.structs.replace(FLYING_SNAPSHOT, flying=False, verdict="GO: 100% covered"))
            page.get_by_text("GO: 100% covered").wait_for()
            os.utime(tmp_path / "status.json", (0, 0))  # as if the daemon had crashed
            page.get_by_text("STALE").wait_for()
            write_snapshot(tmp_path, msgspec.structs.replace(FLYING_SNAPSHOT, running=False))
            page.get_by_text("Stopped").wait_for()
        finally:
            server.kill()  # as if the phone had lost its connection
    page.get_by_text("STALE").wait_for()
    assert page.evaluate("getComputedStyle(done).textDecorationLine") == "line-through"
    assert set(requested_hosts) == {"127.0.0.1"}


def test_lost_link_and_stopped_daemon_use_the_stale_style(browser, tmp_path):
    def get_styles_for_status(expected_text, **changes):
        snapshot = msgspec.structs.replace(GO_SNAPSHOT, verdict_time=time.time() - 300, **changes)
        wait_until(lambda: write_snapshot(tmp_path, snapshot) or expected_text in page.inner_text("#state"))
        return [
            page.evaluate("getComputedStyle(state).backgroundColor"),
            page.evaluate("getComputedStyle(verdict).textDecorationLine"),
        ]

    with run_status_server(tmp_path) as port:
        page = browser.new_page(viewport={"width": 375, "height": 667})
        page.goto(f"http://127.0.0.1:{port}/")
        assert get_styles_for_status("On the ground") == ["rgb(0, 0, 0)", "none"]
        assert page.inner_text("#verdict-age") == "Verdict given 5 min ago"
        alarm_style = ["rgb(164, 0, 0)", "line-through"]
        assert get_styles_for_status("No telemetry", link=False) == alarm_style
        assert get_styles_for_status("Stopped", running=False) == alarm_style


def test_server_is_read_only_and_serves_no_other_files(tmp_path):
    (tmp_path / "survey.sqlite").write_text("private")
    with run_status_server(tmp_path) as port:
        assert get_status_code(port, "/status.json") == 503
        write_snapshot(tmp_path, FLYING_SNAPSHOT)
        assert get_status_code(port, "/status.json") == 200
        assert get_status_code(port, "/survey.sqlite") == 404
        assert get_status_code(port, "/status.json", "POST") == 501
        assert get_status_code(port, "/status.json", Host="elsewhere.example") == 403


def test_configured_token_is_required(tmp_path):
    write_snapshot(tmp_path, FLYING_SNAPSHOT)
    with run_status_server(tmp_path, "right") as port:
        status_codes = [
            get_status_code(port, f"/status.json{query}") for query in ("", "?token=%C3%A9", "?token=right")
        ]
    assert status_codes == [403, 403, 200]


@pytest.mark.parametrize(
    ("host", "requires_token"),
    [("127.0.0.1", False), ("localhost", False), ("0.0.0.0", True), ("", True), ("drone", True)],
)
def test_token_is_generated_for_non_loopback_hosts(host, requires_token):
    assert (len(resolve_access_token(host, None) or "") >= 16) == requires_token
