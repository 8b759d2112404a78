"""End-to-end tests of the installed wheel: the demo, and the field guide's workflow on a small simulated taxiway.

test_docs.py checks that every command in the field guide appears in this module.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
import zlib
from dataclasses import replace
from urllib.request import Request, urlopen

import msgspec
import numpy as np
import pytest
import shapely

from benchmarks.common import read_total_crack_length, run_pavescout
from benchmarks.condition import add_diagonal_crack, compute_pci_errors, read_shapes, resample_lighting
from benchmarks.daemon_harness import load_replay_events, wait_until
from benchmarks.refinement import compute_crack_errors
from pavescout.flight.mission_files import decode_qgc_plan
from pavescout.flight.status.snapshot import read_status
from pavescout.ingest.telemetry.tlog import read_packets
from pavescout.simulation.flight import BOOT_UTC, FlightSpec
from pavescout.simulation.output import write_flight
from pavescout.simulation.scene import Scene, SceneSpec
from tests.support.documented import REPOSITORY_ROOT, read_python_examples
from tests.support.field_environment import FieldEnvironment
from tests.support.pages import copy_processed_survey, read_properties
from tests.support.requirements import require_or_skip

SCENE = Scene.from_seed(SceneSpec(length_m=7, width_m=4), seed=5)
TRUE_LENGTH_M = sum(crack.length_m for crack in SCENE.true_cracks)
SURVEY_FLIGHT = FlightSpec(photo_px=(960, 720), gsd_mm=4, height_m=6, gnss_bias_m=(0.2, -0.15))
RESURVEY_FLIGHT = FlightSpec((1000, 750), 4.5, 6, overlap=0.5, speed_m_s=2, gnss_bias_m=(0.4, 0.3))
SITE_KML = """<kml xmlns="http://www.opengis.net/kml/2.2"><Placemark><name>Alpha</name><Polygon>
<outerBoundaryIs><LinearRing><coordinates>{}</coordinates></LinearRing></outerBoundaryIs>
</Polygon></Placemark></kml>"""


@pytest.fixture(scope="module")
def install_root(tmp_path_factory):
    """A staging root in which systemd/install.sh has created an environment with only the base dependencies."""
    root = tmp_path_factory.mktemp("root")
    (root / "etc/pavescout").mkdir(parents=True)
    (root / "etc/pavescout/settings.toml").write_text("# edited by the user\n")
    env = os.environ | {"DESTDIR": str(root), "PYTHON": sys.executable, "PYTHONPATH": ""}
    env["PIP_COMPILE"] = "0"  # Most modules are never imported, and compiling them takes longer than installing.
    subprocess.run(["sh", REPOSITORY_ROOT / "systemd/install.sh"], env=env, check=True)
    return root


@pytest.fixture
def environment(install_root, harness, sshd, fork_server, tmp_path):
    return FieldEnvironment(tmp_path, install_root / "opt/pavescout", harness, sshd, fork_server)


@pytest.mark.parametrize("package", ["edge/pavescout", "export/pavescout_export", "models/pavescout_models"])
def test_wheel_contains_every_file_of_the_package(install_root, package):
    def read_files(directory):
        paths = (path for path in directory.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        return {path.relative_to(directory): zlib.crc32(path.read_bytes()) for path in paths}

    source_directory = REPOSITORY_ROOT / package
    (installed_directory,) = install_root.glob(f"opt/pavescout/lib/python*/site-packages/{source_directory.name}")
    assert read_files(installed_directory) == read_files(source_directory)


def test_demo_measures_the_simulated_crack_length(environment):
    stdout = environment.aircraft.run_command("pavescout demo --out demo").stdout
    measured_length_m, true_length_m = map(float, re.search(r"Found (\S+) m .* has (\S+) m", stdout).groups())
    assert measured_length_m == pytest.approx(true_length_m, rel=0.03)
    assert (environment.aircraft.directory / "demo/report.html").stat().st_size > 10**6


def test_demo_does_not_overwrite_a_real_survey(geotagged_simulation, tmp_path):
    survey_directory = copy_processed_survey(geotagged_simulation, tmp_path / "survey")
    assert "not a demo" in run_pavescout("demo", "--out", survey_directory, check=False).stderr


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [("train . --out m", "train"), ("reference . --out r", "laptop"), ("refine . --undo", "laptop")],
)
def test_missing_extra_is_reported_with_its_install_command(environment, arguments, extra):
    assert f"pip install '.[{extra}]'" in environment.aircraft.run_command(f"pavescout {arguments}", check=False).stderr


def test_installer_writes_a_valid_unit_and_preserves_settings(install_root):
    require_or_skip(shutil.which("systemd-analyze"), "systemd is not installed")
    unit = install_root / "etc/systemd/system/pavescout.service"
    unit.write_text(unit.read_text().replace("=/opt/", f"={install_root}/opt/"))
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert (install_root / "etc/pavescout/settings.toml").read_text() == "# edited by the user\n"


def test_field_guide_workflow(environment):
    plan_mission(environment)
    process_sd_card(environment)
    run_preflight_checks(environment)
    fly_and_sync(environment)
    refine_survey(environment)
    review_and_report(environment)
    fine_tune_model(environment)
    resurvey_and_compare(environment)
    run_python_examples(environment)
    assert environment.contacted_hosts == {"127.0.0.1"}


def plan_mission(environment):
    laptop_directory = environment.laptop.directory
    corners = SCENE.projection.to_degrees(SCENE.get_outline()[[0, 1, 2, 3, 0]])
    for computer in (environment.laptop, environment.aircraft):
        site = SITE_KML.format(" ".join(f"{x:.9f},{y:.9f},0" for x, y in corners))
        (computer.directory / "site.kml").write_text(site)
    write_flight(replace(SCENE, spec=SceneSpec(0.1, 0.1)), SURVEY_FLIGHT, laptop_directory / "test")
    shutil.copy(laptop_directory / "test/photos/SIM_0001.jpg", laptop_directory / "sample.jpg")

    stdout = environment.laptop.run_command("pavescout plan site.kml --photo sample.jpg --gsd 4 --out job").stdout
    assert "Height   6.0 m" in stdout


def process_sd_card(environment):
    laptop_directory = environment.laptop.directory
    write_flight(SCENE, RESURVEY_FLIGHT, laptop_directory / "card", geotagged=True)
    shutil.copytree(laptop_directory / "card/photos", laptop_directory / "DCIM/100MEDIA")
    stdout = environment.laptop.run_command(
        "pavescout process DCIM --site site.kml --standard D5340 --surface asphalt --out dji-survey"
    ).stdout
    assert "GO: 100% covered" in stdout
    assert read_total_crack_length(laptop_directory / "dji-survey") == pytest.approx(TRUE_LENGTH_M, rel=0.1)


def run_preflight_checks(environment):
    environment.harness.deliver_photo(environment.laptop.directory / "sample.jpg")
    packets = list(read_packets(environment.laptop.directory / "test/flight.tlog"))[:200]
    command_line = "pavescout doctor --mavlink /dev/ttyTHS1,921600 --photos /var/spool/pavescout"
    with environment.aircraft.start_command(command_line) as doctor:
        while doctor.poll() is None:
            for packet in packets:
                environment.harness.send_packet(packet.frame)
            time.sleep(0.2)
        stdout = doctor.stdout.read()
    check_results = {row[5:15].strip(): row[:5].strip() for row in stdout.splitlines()}
    del check_results["disk"], check_results["agreement"]  # these depend on the host
    # A recording answers no parameter request.
    assert check_results.pop("autopilot") == "-" and check_results.pop("trigger") != "FAIL", stdout
    checks = ["link", "fix", "attitude", "camera", "packages", "model", "back end", "speed"]
    assert check_results == dict.fromkeys(checks, "ok"), stdout
    assert "RTK fixed" in stdout
    (environment.harness.photo_directory / "sample.jpg").unlink()


def fly_and_sync(environment):
    """Fly three flights: the first ends after one strip, and the last photos of the second are blurred."""
    harness, laptop, survey_directory = environment.harness, environment.laptop, environment.laptop.directory / "survey"
    with harness.log_path.open("w") as log:
        harness.process = environment.aircraft.start_command(
            "pavescout run --mavlink /dev/ttyTHS1,921600 --photos /var/spool/pavescout "
            "--site site.kml --out /var/lib/pavescout/survey",
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    harness.wait_for_link()

    def sync_and_plan_reflight():
        laptop.run_command("pavescout sync crew@drone:/var/lib/pavescout/survey survey --results-only")
        laptop.run_command("pavescout report survey")
        remaining_mission = decode_qgc_plan((survey_directory / "refly.plan").read_bytes(), SCENE.projection)
        assert len(remaining_mission.legs) == 1
        return remaining_mission

    mission = decode_qgc_plan((laptop.directory / "job.plan").read_bytes(), SCENE.projection)
    first_status = fly_mission(environment, 1, replace(mission, legs=mission.legs[:1]), "RE-FLY", 55)
    second_status = fly_mission(
        environment, 2, sync_and_plan_reflight(), "RE-FLY", first_status["coverage_percent"], blurred_shots=range(5, 99)
    )
    third_status = fly_mission(environment, 3, sync_and_plan_reflight(), "GO", second_status["coverage_percent"])
    coverage_percents = [status["coverage_percent"] for status in (first_status, second_status, third_status)]
    assert 55 < coverage_percents[0] < coverage_percents[1] < 99 <= coverage_percents[2]

    command_line = "pavescout status /var/lib/pavescout/survey --serve --host 0.0.0.0"
    with environment.aircraft.run_server(command_line) as url:
        assert json.load(urlopen(f"{url}status.json"))["verdict"] == third_status["verdict"]
    harness.stop_daemon()
    # Under load, the daemon may not finish its analyses within the 15 s grace period.
    environment.aircraft.run_command("pavescout report /var/lib/pavescout/survey")

    command_line = "pavescout sync crew@drone:/var/lib/pavescout/survey survey"
    assert not (survey_directory / "photos").exists()
    laptop.run_command(command_line)
    assert len(list(survey_directory.glob("photos/*"))) == count_captured_photos(environment)
    assert laptop.run_command(command_line).stdout == "Nothing new.\n"
    report_result = laptop.run_command("pavescout report survey --standard D5340 --surface asphalt")
    assert "GO: 100% covered" in report_result.stdout and "assumes" not in report_result.stderr
    photos = read_properties(survey_directory, "photos")
    assert len(photos) == count_captured_photos(environment)
    assert {photo["status"] for photo in photos} == {"done"}
    assert len({photo["flight"] for photo in photos}) == 3
    assert read_total_crack_length(survey_directory) == pytest.approx(TRUE_LENGTH_M, rel=0.05)
    assert read_properties(survey_directory, "cracks") == read_properties(harness.survey_directory, "cracks")
    resolution = re.search(r"at (\S+) mm a pixel", (survey_directory / "report.html").read_text())[1]
    assert float(resolution) == pytest.approx(4, abs=0.15)
    assert not (survey_directory / "refly.plan").exists()


def fly_mission(environment, flight_number, mission, verdict, min_coverage_percent, **faults):
    """Replay a flight of `mission`. Return the status once every photo is analysed and it gives `verdict`.

    Coverage counts only analysed photos and is updated a few seconds after them, so also wait until it exceeds
    `min_coverage_percent`.
    """
    directory = environment.aircraft.directory / f"flight{flight_number}"
    flight = replace(SURVEY_FLIGHT, boot_utc=BOOT_UTC + 3600 * flight_number, **faults)
    write_flight(SCENE, flight, directory, mission=mission)
    environment.harness.replay_events(load_replay_events(directory), speed=4)

    def is_final(status):
        is_analysed = status["done"] == count_captured_photos(environment)
        has_verdict = (status["verdict"] or "").startswith(verdict)
        return is_analysed and has_verdict and status["coverage_percent"] > min_coverage_percent

    def get_final_status():
        """Read the status file first, since each command starts an interpreter."""
        if not is_final(msgspec.to_builtins(read_status(environment.harness.survey_directory))):
            return None
        command_line = "pavescout status /var/lib/pavescout/survey --json"
        status = json.loads(environment.aircraft.run_command(command_line).stdout)
        return is_final(status) and status

    time.sleep(2)
    return wait_until(get_final_status, timeout_s=180, interval_s=0.3)


def count_captured_photos(environment):
    return len(list(environment.aircraft.directory.glob("flight*/photos/*")))


def refine_survey(environment):
    laptop, survey_directory = environment.laptop, environment.laptop.directory / "survey"
    laptop.run_command(
        "pavescout simulate --out rtk --seed 5 --length 7 --width 4 --photo-size 640 480 --gsd 7 "
        "--overlap 0.6 --speed 2 --gnss-noise 0.01 --attitude-noise 0.1 --geotagged --no-orthophoto"
    )
    (laptop.directory / "rtk/photos").rename(laptop.directory / "rtk-photos")
    # The GNSS bias is nearly parallel to the longitudinal cracks, so only the transverse ones show all of it.
    assert np.percentile(compute_crack_errors(survey_directory, SCENE), 95) > 0.15
    laptop.run_command("pavescout reference rtk-photos --out reference")
    laptop.run_command("pavescout refine survey --reference reference")
    assert np.median(compute_crack_errors(survey_directory, SCENE)) < 0.03
    assert read_total_crack_length(survey_directory) == pytest.approx(TRUE_LENGTH_M, rel=0.05)
    ((error, is_in_range),) = compute_pci_errors(SCENE, survey_directory)
    assert abs(error) < 5 and is_in_range


def review_and_report(environment):
    laptop, survey_directory = environment.laptop, environment.laptop.directory / "survey"
    crack_ids = [crack["id"] for crack in read_properties(survey_directory, "cracks")]
    with laptop.run_server("pavescout review survey") as url:
        assert "Alpha" in urlopen(url).read().decode()
        for revision, crack_id in enumerate(crack_ids):
            change = json.dumps({"revision": revision, "finding": crack_id, "edit": {}}).encode()
            urlopen(Request(f"{url}changes", change, {"Content-Type": "application/json"}))
    assert {crack["review"] for crack in read_properties(survey_directory, "cracks")} == {"accepted"}

    (unit_before,) = read_properties(survey_directory, "units")
    table = f"unit,distress,severity,quantity\n{unit_before['unit']},depression,M,2\n"
    (laptop.directory / "walked.csv").write_text(table)
    laptop.run_command("pavescout report survey --distresses walked.csv")
    (unit_after,) = read_properties(survey_directory, "units")
    assert unit_after["pci"] < unit_before["pci"] - 3
    assert "depression" in (survey_directory / "exports/distresses.csv").read_text()

    (laptop.directory / "cracks.csv").write_text(table.replace("depression,M,2", f"48,L,{TRUE_LENGTH_M}"))
    scores = json.loads(laptop.run_command("pavescout evaluate survey --field cracks.csv --json").stdout)
    assert scores["classes"]["linear, m"]["f1"] > 0.95

    laptop.run_command("pavescout free crew@drone:/var/lib/pavescout/survey survey", stdin_text="y\n")
    assert not list(environment.harness.survey_directory.glob("photos/*"))
    assert list(environment.harness.photo_directory.iterdir()), "the camera's originals are kept"


def fine_tune_model(environment):
    environment.laptop.run_command("pavescout review survey --labels labels")
    environment.laptop.run_command("pavescout train labels --gsd 4 --minutes 10 --out my-model")
    tuned_manifest, shipped_manifest = (
        json.loads((directory / "cracks.json").read_text())
        for directory in (
            environment.laptop.directory / "my-model",
            REPOSITORY_ROOT / "models/pavescout_models/weights",
        )
    )
    assert tuned_manifest["sha256"] != shipped_manifest["sha256"]
    assert set(tuned_manifest["trained_on"]) > set(shipped_manifest["trained_on"])
    assert tuned_manifest["licence"] == shipped_manifest["licence"]
    assert "| any crack" in (environment.laptop.directory / "my-model/cracks.md").read_text()
    command_line = "pavescout evaluate labels --gsd 4 --model my-model/cracks.json --held-out --json"
    assert json.loads(environment.laptop.run_command(command_line).stdout)["classes"]["any crack"]["f1"] > 0.9


def resurvey_and_compare(environment):
    laptop, laptop_directory = environment.laptop, environment.laptop.directory
    later_scene = add_diagonal_crack(resample_lighting(SCENE), 1.5)
    write_flight(later_scene, replace(RESURVEY_FLIGHT, boot_utc=BOOT_UTC + 365 * 86400), laptop_directory)
    laptop.run_command(
        "pavescout process photos --log flight.tlog --site site.kml --standard D5340 "
        "--surface asphalt --model my-model/cracks.json --out resurvey"
    )
    laptop.run_command("pavescout report survey --model my-model/cracks.json")
    assert "accepted" in {crack["review"] for crack in read_properties(laptop_directory / "survey", "cracks")}
    compare_result = laptop.run_command("pavescout compare survey resurvey --out changes")
    assert "model changed" not in compare_result.stderr

    new_crack = shapely.LineString(later_scene.cracks[-1][0].points + RESURVEY_FLIGHT.gnss_bias_m)
    changes = read_shapes(laptop_directory / "changes/changes.geojson", SCENE.projection)
    cracks = [(line, row["change"]) for line, row in changes if "kind" in row]
    assert all(change == "new" and line.within(new_crack.buffer(0.3)) for line, change in cracks)
    assert sum(line.length for line, _ in cracks) == pytest.approx(new_crack.length, rel=0.25)


def run_python_examples(environment):
    """Check that the examples of docs/python.md, run without a main guard, agree with the commands."""
    laptop, laptop_directory = environment.laptop, environment.laptop.directory
    (laptop_directory / "units.csv").write_text("unit,area,distress,severity,quantity\n1,450,48,L,38.5\n")
    command_line = "pavescout pci units.csv --standard D5340 --surface asphalt --json"
    (unit_score,) = json.loads(laptop.run_command(command_line).stdout)
    cracks = read_properties(laptop_directory / "resurvey", "cracks")
    epilogue = """
import json
print(json.dumps([open_m, survey.cracks[0].__geo_interface__, refined.refinement.moved_m, changes]))
"""
    (laptop_directory / "script.py").write_text(f"print('Started')\n{read_python_examples()}{epilogue}")
    *output_lines, json_line = laptop.run_command("python script.py").stdout.splitlines()
    open_m, crack, moved_m, changes = json.loads(json_line)
    assert output_lines.count("Started") == 1
    assert open_m == sum(row["length_m"] for row in cracks if row["kind"] == "open")
    assert crack["properties"].items() >= cracks[0].items()
    assert crack["geometry"]["coordinates"][0] == pytest.approx(SCENE.projection.origin, abs=1e-4)
    assert moved_m == pytest.approx(np.hypot(*RESURVEY_FLIGHT.gnss_bias_m), abs=0.1)
    assert changes["registration"]["moved_m"] < 0.03
    assert changes["cracks_m"]["new"] == pytest.approx(1.5, abs=0.4)
    assert output_lines[-1] == f"1 {unit_score['pci']} {unit_score['rating']}"
