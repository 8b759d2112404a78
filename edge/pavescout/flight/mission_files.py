"""Mission file formats of QGroundControl and Mission Planner. The pilot checks and uploads the files."""

import json
from typing import NamedTuple

import msgspec
import numpy as np

from pavescout.arrays import Points
from pavescout.errors import PavescoutError
from pavescout.flight.fence import Geofence
from pavescout.flight.mission import Mission
from pavescout.geometry.projection import LocalProjection

_MAV_CMD_NAV_WAYPOINT, _MAV_CMD_NAV_RETURN_TO_LAUNCH, _MAV_CMD_NAV_TAKEOFF = 16, 20, 22
_MAV_CMD_DO_CHANGE_SPEED, _MAV_CMD_DO_SET_CAM_TRIGG_DIST = 178, 206
_MAV_FRAME_GLOBAL, _MAV_FRAME_MISSION, _MAV_FRAME_GLOBAL_RELATIVE_ALT = 0, 2, 3
_MAV_TYPE_QUADROTOR = 2

CommandParameter = float | None


class _MissionItem(NamedTuple):
    command: int
    coordinate_frame: int
    parameters: tuple[CommandParameter, ...]


def encode_qgc_plan(mission: Mission, projection: LocalProjection, geofence: Geofence, firmware_type: int) -> bytes:
    """Encode a .plan file. Uploading it replaces the aircraft's fence and rally points with `geofence`."""
    items = _build_mission_items(mission, projection)
    plan = {
        "fileType": "Plan",
        "version": 1,
        "groundStation": "pavescout",
        **msgspec.to_builtins(geofence),
        "mission": {
            "version": 2,
            "firmwareType": firmware_type,
            "vehicleType": _MAV_TYPE_QUADROTOR,
            "globalPlanAltitudeMode": 1,
            # Mission Planner parses these as integers. DO_CHANGE_SPEED sets the speed that is flown.
            "cruiseSpeed": max(1, round(mission.speed_m_s)),
            "hoverSpeed": max(1, round(mission.speed_m_s)),
            "plannedHomePosition": [*items[0].parameters[4:6], 0],
            "items": [
                {
                    "type": "SimpleItem",
                    "autoContinue": True,
                    "doJumpId": index,
                    "command": item.command,
                    "frame": item.coordinate_frame,
                    "params": item.parameters,
                }
                for index, item in enumerate(items, 1)
            ],
        },
    }
    return json.dumps(plan, indent=1).encode()


def encode_waypoint_file(mission: Mission, projection: LocalProjection) -> bytes:
    """Encode a .waypoints file, for ArduPilot only: PX4 rejects its frames, and reads its yaw of 0 as north."""
    items = _build_mission_items(mission, projection)
    # Row 0 is home, which the autopilot replaces with its own.
    home = _MissionItem(_MAV_CMD_NAV_WAYPOINT, _MAV_FRAME_GLOBAL, (0, 0, 0, 0, *items[0].parameters[4:6], 0))
    rows = ["QGC WPL 110"]
    for index, (command, coordinate_frame, parameters) in enumerate([home, *items]):
        # ArduPilot has no coordinate frame for commands without a position.
        row_frame = coordinate_frame if index == 0 else _MAV_FRAME_GLOBAL_RELATIVE_ALT
        header = (index, int(index == 0), row_frame, command)
        rows.append("\t".join([*map(str, header), *(f"{value or 0:.8f}" for value in parameters), "1"]))
    return "\n".join([*rows, ""]).encode()


def decode_qgc_plan(plan_json: bytes, projection: LocalProjection) -> Mission:
    """Decode a plan that `encode_qgc_plan` wrote, for the simulator."""
    legs: list[Points] = []
    position, is_triggering = np.zeros(2), False
    height_m = speed_m_s = trigger_distance_m = 0.0
    try:
        for item in json.loads(plan_json)["mission"]["items"]:
            param1, param2, _, _, latitude, longitude, altitude = item["params"]
            if item["command"] == _MAV_CMD_NAV_WAYPOINT:
                position, height_m = projection.to_metres(np.array([[longitude, latitude]]))[0], altitude
                if is_triggering:
                    legs[-1] = np.vstack([legs[-1], position])
            elif item["command"] == _MAV_CMD_DO_CHANGE_SPEED:
                speed_m_s = param2
            elif item["command"] == _MAV_CMD_DO_SET_CAM_TRIGG_DIST and param1:
                trigger_distance_m, is_triggering = param1, True
                legs.append(position[None])
            elif item["command"] == _MAV_CMD_DO_SET_CAM_TRIGG_DIST:
                is_triggering = False
    except (LookupError, TypeError, ValueError) as error:
        raise PavescoutError("The simulator flies only .plan files that pavescout wrote.") from error
    if not (legs and speed_m_s and all(len(leg) > 1 for leg in legs)):
        raise PavescoutError("The plan sets no speed, or never starts the camera.")
    return Mission(legs, height_m, speed_m_s, trigger_distance_m)


def _build_mission_items(mission: Mission, projection: LocalProjection) -> list[_MissionItem]:
    def make_navigation_item(command: int, point: np.ndarray) -> _MissionItem:
        longitude, latitude = projection.to_degrees(point[None])[0].round(8).tolist()
        position = (latitude, longitude, round(mission.height_m, 1))
        return _MissionItem(command, _MAV_FRAME_GLOBAL_RELATIVE_ALT, (0, 0, 0, None, *position))

    def make_action_item(command: int, *parameters: float) -> _MissionItem:
        return _MissionItem(command, _MAV_FRAME_MISSION, (*parameters, *[0] * (7 - len(parameters))))

    def make_waypoints(points: Points) -> list[_MissionItem]:
        return [make_navigation_item(_MAV_CMD_NAV_WAYPOINT, point) for point in points]

    set_speed = make_action_item(_MAV_CMD_DO_CHANGE_SPEED, 1, round(mission.speed_m_s, 1), -1)
    start_camera = make_action_item(_MAV_CMD_DO_SET_CAM_TRIGG_DIST, round(mission.trigger_distance_m, 2), 0, 1)
    stop_camera = make_action_item(_MAV_CMD_DO_SET_CAM_TRIGG_DIST, 0)
    items = []
    for index, leg in enumerate(mission.legs):
        items += [*make_waypoints(mission.get_detour(index)), *make_waypoints(leg[:1]), start_camera]
        items += [*make_waypoints(leg[1:]), stop_camera]
    items += make_waypoints(mission.get_detour(len(mission.legs)))
    takeoff = make_navigation_item(_MAV_CMD_NAV_TAKEOFF, mission.takeoff_position)
    # ArduCopter 4.3 and 4.4 restore WPNAV_SPEED when the first waypoint starts, so set the speed again after it.
    return [takeoff, set_speed, items[0], set_speed, *items[1:], make_action_item(_MAV_CMD_NAV_RETURN_TO_LAUNCH)]
