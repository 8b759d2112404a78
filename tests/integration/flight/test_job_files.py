"""The files that `pavescout plan` writes for each aircraft, and the fence in them and in re-fly plans."""

import json
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
from PIL import Image
from typer.testing import CliRunner

from benchmarks.planning import PATTERN, make_arc, make_corridor
from pavescout import api
from pavescout.cli import app
from pavescout.errors import PavescoutError
from pavescout.flight.aircraft import AIRCRAFT, DjiAircraft
from pavescout.flight.mission import Mission
from pavescout.flight.mission_files import decode_qgc_plan
from pavescout.flight.refly import write_refly_plans
from pavescout.flight.verdict import CoverageVerdict, SurveyState
from pavescout.flight.wpml import encode_wpml
from pavescout.geometry.projection import LocalProjection
from pavescout.pipeline.session import open_session
from pavescout.report.geojson import build_feature, write_features
from pavescout.settings import Settings
from pavescout.storage.database import open_writer

PROJECTION = LocalProjection(8, 47)
SHAPES = {
    "Runway": shapely.box(0, -15, 400, 15),
    "Taxiway": make_corridor([(20, 15), *make_arc((80, 90), 60, 180, 90), (300, 150)], 15),
}
CAMERA_OPTIONS = ("--photo-size", 5280, 3956, "--fov", 70)
# From the "Is it required" columns of DJI's Cloud-API-Doc, for a waypoint template, by parent element.
COMMON_ELEMENTS = {
    "missionConfig": "flyToWaylineMode finishAction exitOnRCLost executeRCLostAction takeOffSecurityHeight "
    "globalTransitionalSpeed globalRTHHeight droneInfo payloadInfo",
    "droneInfo": "droneEnumValue droneSubEnumValue",
    "payloadInfo": "payloadEnumValue payloadPositionIndex",
    "waypointHeadingParam": "waypointHeadingMode waypointHeadingPathMode",
    "waypointTurnParam": "waypointTurnMode waypointTurnDampingDist",
    "actionGroup": "actionGroupId actionGroupStartIndex actionGroupEndIndex actionGroupMode actionTrigger action",
    "actionTrigger": "actionTriggerType",
    "action": "actionId actionActuatorFunc actionActuatorFuncParam",
}
REQUIRED_ELEMENTS = {
    "template.kml": COMMON_ELEMENTS
    | {
        "Folder": "templateType templateId autoFlightSpeed waylineCoordinateSysParam globalWaypointTurnMode "
        "globalUseStraightLine gimbalPitchMode globalHeight globalWaypointHeadingParam",
        "waylineCoordinateSysParam": "coordinateMode heightMode",
        "globalWaypointHeadingParam": "waypointHeadingMode waypointHeadingPathMode",
        "payloadParam": "payloadPositionIndex imageFormat",
        "Placemark": "Point index useGlobalHeight useGlobalSpeed useGlobalHeadingParam useGlobalTurnParam "
        "waypointTurnParam useStraightLine gimbalPitchAngle",
    },
    "waylines.wpml": COMMON_ELEMENTS
    | {
        "Folder": "templateId waylineId autoFlightSpeed executeHeightMode",
        "Placemark": "Point index executeHeight waypointSpeed waypointHeadingParam waypointTurnParam useStraightLine",
    },
}
REQUIRED_ACTION_PARAMETERS = {
    "takePhoto": "payloadPositionIndex fileSuffix payloadLensIndex useGlobalPayloadLensIndex",
    "gimbalRotate": "payloadPositionIndex gimbalHeadingYawBase gimbalRotateMode gimbalPitchRotateEnable "
    "gimbalPitchRotateAngle gimbalRollRotateEnable gimbalRollRotateAngle gimbalYawRotateEnable gimbalYawRotateAngle "
    "gimbalRotateTimeEnable gimbalRotateTime",
}


@pytest.fixture(autouse=True)
def site_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    features = [build_feature(shape, PROJECTION, name=name) for name, shape in SHAPES.items()]
    write_features(path := tmp_path / "site.geojson", features)
    return path


def invoke_pavescout(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def to_latitude_longitude(points):
    return PROJECTION.to_degrees(np.array(points, float))[:, ::-1].tolist()


def write_fence_plan(path):
    """The exclusion circle lies on the straight return from the end of the taxiway."""
    polygon = to_latitude_longitude([(-90, -90), (500, -90), (500, 300), (-90, 300)])
    circle = {"center": to_latitude_longitude([(160, 80)])[0], "radius": 40.0}
    fence = {
        "geoFence": {
            "polygons": [{"inclusion": True, "polygon": polygon, "version": 1}],
            "circles": [{"inclusion": False, "circle": circle, "version": 1}],
            "breachReturn": [*polygon[0], 30.0],
            "version": 2,
        },
        "rallyPoints": {"points": [[*to_latitude_longitude([(0, 60)])[0], 20.0]], "version": 2},
    }
    path.write_text(json.dumps({"fileType": "Plan", **fence}), encoding="utf-8-sig")
    return fence


def read_route(plan):
    positions = [item["params"][5:3:-1] for item in plan["mission"]["items"] if item["command"] in (16, 22)]
    return shapely.LineString(PROJECTION.to_metres(np.array([*positions, positions[0]])))


def write_refly_for_whole_site(site_path):
    verdict = CoverageVerdict("RE-FLY", 0, shapely.union_all(list(SHAPES.values())), PATTERN, SurveyState())
    survey_directory = site_path.parent / "survey"
    with open_writer(survey_directory) as survey:
        survey.save_projection(PROJECTION)  # so that the session starts no workers
    with open_session(survey_directory, Settings(), site_path, require_models=False) as session:
        write_refly_plans(session.survey, verdict)
    return survey_directory


@pytest.mark.parametrize(("aircraft", "firmware_type"), [("ardupilot", 3), ("px4", 12)])
def test_plan_has_an_inclusion_fence_and_suits_its_autopilot(tmp_path, site_path, aircraft, firmware_type):
    stdout = invoke_pavescout("plan", site_path, "--aircraft", aircraft, *CAMERA_OPTIONS, "--out", "job")
    assert "a new inclusion fence" in stdout and "replaces the aircraft's fence" in stdout
    plan = json.loads((tmp_path / "job.plan").read_text())
    (zone,) = plan["geoFence"]["polygons"]
    fence = shapely.Polygon(PROJECTION.to_metres(np.array(zone["polygon"])[:, ::-1]))
    assert zone["inclusion"] and fence.contains(read_route(plan).buffer(49))
    assert plan["mission"]["firmwareType"] == firmware_type
    assert {type(plan["mission"][key]) for key in ("cruiseSpeed", "hoverSpeed")} == {int}
    items = plan["mission"]["items"]
    assert [item["command"] for item in items[:5]] == [22, 178, 16, 178, 206]
    assert {item["frame"] for item in items if item["command"] in (178, 206, 20)} == {2}
    assert {item["params"][3] for item in items if item["command"] in (16, 22)} == {None}
    assert (tmp_path / "job.waypoints").exists() == (aircraft == "ardupilot")
    legs = decode_qgc_plan((tmp_path / "job.plan").read_bytes(), PROJECTION).legs
    assert sorted(len(leg) > 2 for leg in legs) == [False, False, True]


def test_plan_and_refly_keep_the_given_fence_and_sections(tmp_path, site_path):
    expected = write_fence_plan(tmp_path / "airfield.plan")
    options = ["--fence", "airfield.plan", "--section", "Taxiway", "--home", *to_latitude_longitude([(50, 50)])[0]]
    stdout = invoke_pavescout("plan", site_path, *options, "--aircraft", "px4", *CAMERA_OPTIONS, "--out", "job")
    assert "zones kept: 2; rally points kept: 1" in stdout
    for path in (tmp_path / "job.plan", write_refly_for_whole_site(site_path) / "refly.plan"):
        plan = json.loads(path.read_text())
        assert {key: plan[key] for key in expected} == expected
        assert plan["mission"]["firmwareType"] == 12
        assert read_route(plan).distance(shapely.Point(160, 80).buffer(40) | SHAPES["Runway"]) > 2


def test_refly_deletes_no_mission_of_the_user(site_path):
    user_mission_path = write_refly_for_whole_site(site_path) / "refly-99.kmz"
    user_mission_path.write_text("saved by the pilot")
    write_refly_for_whole_site(site_path)
    assert user_mission_path.read_text() == "saved by the pilot"


def test_refly_without_a_job_file_has_an_inclusion_fence(site_path):
    plan = json.loads((write_refly_for_whole_site(site_path) / "refly.plan").read_text())
    assert [zone["inclusion"] for zone in plan["geoFence"]["polygons"]] == [True]


def test_files_are_numbered_only_for_several_batteries(tmp_path, site_path):
    invoke_pavescout("plan", site_path, "--aircraft", "mavic-3e", "--out", "job")
    assert sorted(path.name for path in tmp_path.glob("job*")) == ["job.kmz", "job.png"]
    stdout = invoke_pavescout("plan", site_path, "--aircraft", "mavic-3e", "--battery-minutes", 6, "--out", "job")
    assert "on 2 batteries" in stdout
    assert sorted(path.name for path in tmp_path.glob("job-*")) == ["job-01.kmz", "job-02.kmz"]
    colours = {colour for _, colour in Image.open(tmp_path / "job.png").getcolors(10**6)}
    assert {(0x00, 0x72, 0xB2), (0xD5, 0x5E, 0x00)} <= colours
    refly_paths = write_refly_for_whole_site(site_path).glob("refly*")
    assert sorted(path.name for path in refly_paths) == ["refly-02.kmz", "refly.kmz"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--aircraft", "phantom"], "Give one of ardupilot"),
        (["--section", "Apron"], "It has Runway, Taxiway"),
        (["--fence", "site.geojson"], "no fence and no rally points"),
        (["--home", 8, 47], "latitude first"),
        (["--battery-minutes", 1], "Give more minutes"),
    ],
)
def test_invalid_option_writes_nothing(tmp_path, site_path, options, message):
    with pytest.raises(PavescoutError, match=message):
        invoke_pavescout("plan", site_path, *CAMERA_OPTIONS, *options, "--out", "job")
    assert list(tmp_path.iterdir()) == [site_path]


@pytest.mark.parametrize("name", [name for name, aircraft in AIRCRAFT.items() if isinstance(aircraft, DjiAircraft)])
def test_wpml_has_every_required_element(tmp_path, name):
    legs = [np.array([(0, 0), (50, 0), (90, 10.0)]), np.array([(90, 10), (90, 60.0)])]
    mission = Mission(legs, 15, 4, 3.96, detours={2: np.array([(40, 80.0)])})
    (tmp_path / "job.kmz").write_bytes(encode_wpml(mission, PROJECTION, AIRCRAFT[name]))
    for file_name, required_elements in REQUIRED_ELEMENTS.items():
        root = ElementTree.fromstring(zipfile.Path(tmp_path / "job.kmz", f"wpmz/{file_name}").read_bytes())
        checks = [(root.findall(f".//{{*}}{tag}"), children) for tag, children in required_elements.items()]
        for function, children in REQUIRED_ACTION_PARAMETERS.items():
            path = f".//{{*}}action[{{*}}actionActuatorFunc='{function}']/{{*}}actionActuatorFuncParam"
            checks.append((root.findall(path), children))
        for parents, children in checks:
            assert parents, children
            assert all(set(children.split()) <= {child.tag.split("}")[1] for child in parent} for parent in parents)

        def read_values(tag, root=root):
            return [element.text for element in root.iter(f"{{http://www.dji.com/wpmz/1.0.2}}{tag}")]

        assert read_values("index") == list("01234")
        assert read_values("actionGroupId") == list("0123")
        assert read_values("actionGroupStartIndex") == list("0022")
        assert read_values("actionGroupEndIndex") == list("0223")
        assert read_values("heightMode") + read_values("executeHeightMode") == ["relativeToStartPoint"]
        assert read_values("actionTriggerParam") == ["3.96"] * 2
        assert root.findtext(".//{*}coordinates") == "8.00000000,47.00000000"


def test_sync_carries_the_job_to_the_laptop(tmp_path, site_path):
    (tmp_path / "site.job.json").write_text('{"aircraft": "mavic-3e", "section_names": ["Runway"]}')
    api.sync(str(write_refly_for_whole_site(site_path)), tmp_path / "laptop", results_only=True)
    with open_writer(tmp_path / "laptop") as survey:
        assert survey.load_job()["section_names"] == ["Runway"]
