"""DJI's WPML 1.0.2 mission format: a ZIP archive of a template that the app edits, and the waylines that are flown."""

import io
import zipfile
from collections.abc import Mapping
from xml.etree import ElementTree

import numpy as np

from pavescout.arrays import Array, Points
from pavescout.flight.aircraft import DjiAircraft
from pavescout.flight.mission import Mission
from pavescout.geometry.projection import LocalProjection

_NAMESPACES = {"xmlns": "http://www.opengis.net/kml/2.2", "xmlns:wpml": "http://www.dji.com/wpmz/1.0.2"}
_KML_TAGS = {"Document", "Folder", "Placemark", "Point", "coordinates"}
_STOP_TURN, _PASS_TURN = "toPointAndStopWithDiscontinuityCurvature", "toPointAndPassWithContinuityCurvature"
_HEADING = {"waypointHeadingMode": "followWayline", "waypointHeadingPathMode": "followBadArc"}
_MIN_RETURN_HEIGHT_M = 20.0
_MIN_WAYPOINT_SPACING_M = 0.6
_TURN_DAMPING_M = 0.2  # two of these must fit in the shortest segment

Elements = Mapping[str, object]
"""Child elements by tag. A value is text, nested `Elements`, or a list that repeats the tag."""


def encode_wpml(mission: Mission, projection: LocalProjection, aircraft: DjiAircraft) -> bytes:
    height_m, speed_m_s = round(mission.height_m, 1), round(mission.speed_m_s, 1)
    points, leg_spans = _list_waypoints(mission)
    action_groups = _build_action_groups(leg_spans, mission.trigger_distance_m, aircraft)
    pass_indices = {index for start, end in leg_spans for index in range(start + 1, end)}
    template_placemarks, wayline_placemarks = [], []
    for index, (longitude, latitude) in enumerate(projection.to_degrees(points)):
        position = {"Point": {"coordinates": f"{longitude:.8f},{latitude:.8f}"}, "index": index}
        turn_mode, damping_m = (_PASS_TURN, _TURN_DAMPING_M) if index in pass_indices else (_STOP_TURN, 0)
        behaviour = {
            "waypointSpeed": speed_m_s,
            "waypointHeadingParam": _HEADING,
            "waypointTurnParam": {"waypointTurnMode": turn_mode, "waypointTurnDampingDist": damping_m},
            "useStraightLine": 1,
            "actionGroup": action_groups.get(index, []),
        }
        template_fields = {
            "ellipsoidHeight": height_m,
            "height": height_m,
            "useGlobalHeight": 1,
            "useGlobalSpeed": 1,
            "useGlobalHeadingParam": 1,
            "useGlobalTurnParam": 0,
            "gimbalPitchAngle": -90,
        }
        template_placemarks.append({**position, **template_fields, **behaviour})
        wayline_placemarks.append({**position, "executeHeight": height_m, **behaviour})
    config = {
        "flyToWaylineMode": "safely",
        "finishAction": "goHome",
        "exitOnRCLost": "executeLostAction",
        "executeRCLostAction": "goBack",
        "takeOffSecurityHeight": height_m,
        "globalTransitionalSpeed": speed_m_s,
        "globalRTHHeight": max(height_m, _MIN_RETURN_HEIGHT_M),
        "droneInfo": {"droneEnumValue": aircraft.drone_type, "droneSubEnumValue": aircraft.drone_subtype},
        "payloadInfo": {"payloadEnumValue": aircraft.payload_type, "payloadPositionIndex": 0},
    }
    template = {
        "templateType": "waypoint",
        "templateId": 0,
        "waylineCoordinateSysParam": {"coordinateMode": "WGS84", "heightMode": "relativeToStartPoint"},
        "autoFlightSpeed": speed_m_s,
        "globalHeight": height_m,
        "gimbalPitchMode": "usePointSetting",
        "globalWaypointHeadingParam": _HEADING,
        "globalWaypointTurnMode": _STOP_TURN,
        "globalUseStraightLine": 1,
        "Placemark": template_placemarks,
        "payloadParam": {"payloadPositionIndex": 0, "imageFormat": aircraft.lens},
    }
    waylines = {
        "templateId": 0,
        "executeHeightMode": "relativeToStartPoint",
        "waylineId": 0,
        "autoFlightSpeed": speed_m_s,
        "Placemark": wayline_placemarks,
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (("template.kml", template), ("waylines.wpml", waylines)):
            root = ElementTree.Element("kml", _NAMESPACES)
            _append_elements(root, {"Document": {"missionConfig": config, "Folder": content}})
            ElementTree.indent(root)
            archive.writestr(f"wpmz/{name}", ElementTree.tostring(root, "UTF-8", xml_declaration=True))
    return buffer.getvalue()


def _list_waypoints(mission: Mission) -> tuple[Points, list[tuple[int, int]]]:
    """Return the waypoints, with coincident neighbours merged, and the first and last index of each leg."""
    points: list[Array] = []

    def append_points(new_points: Points) -> int:
        for point in new_points:
            if not points or np.hypot(*(point - points[-1])) >= _MIN_WAYPOINT_SPACING_M:
                points.append(point)
        return len(points) - 1

    leg_spans = []
    for index, leg in enumerate(mission.legs):
        append_points(mission.get_detour(index))
        leg_spans.append((append_points(leg[:1]), append_points(leg[1:])))
    append_points(mission.get_detour(len(mission.legs)))
    return np.array(points), leg_spans


def _build_action_groups(
    leg_spans: list[tuple[int, int]], trigger_distance_m: float, aircraft: DjiAircraft
) -> dict[int, list[Elements]]:
    """Return the action groups by waypoint index: at the start of each leg, point down and start the photos."""
    rotate_gimbal = {
        "gimbalHeadingYawBase": "north",
        "gimbalRotateMode": "absoluteAngle",
        "gimbalPitchRotateEnable": 1,
        "gimbalPitchRotateAngle": -90,
        "gimbalRollRotateEnable": 0,
        "gimbalRollRotateAngle": 0,
        "gimbalYawRotateEnable": 0,
        "gimbalYawRotateAngle": 0,
        "gimbalRotateTimeEnable": 0,
        "gimbalRotateTime": 0,
    }
    lens = aircraft.lens.replace("visible", "visable")  # DJI's spelling in payloadLensIndex only
    take_photo = {"fileSuffix": "survey", "payloadLensIndex": lens, "useGlobalPayloadLensIndex": 0}
    distance_trigger = {"actionTriggerType": "multipleDistance", "actionTriggerParam": round(trigger_distance_m, 2)}
    groups: dict[int, list[Elements]] = {}
    for leg_index, (start, end) in enumerate(leg_spans):
        actions: list[tuple[int, Elements, str, Elements]] = [
            (start, {"actionTriggerType": "reachPoint"}, "gimbalRotate", rotate_gimbal),
            (end, distance_trigger, "takePhoto", take_photo),
        ]
        for group_id, (end_index, trigger, function, parameters) in enumerate(actions, 2 * leg_index):
            group = {
                "actionGroupId": group_id,
                "actionGroupStartIndex": start,
                "actionGroupEndIndex": end_index,
                "actionGroupMode": "sequence",
                "actionTrigger": trigger,
                "action": {
                    "actionId": 0,
                    "actionActuatorFunc": function,
                    "actionActuatorFuncParam": {**parameters, "payloadPositionIndex": 0},
                },
            }
            groups.setdefault(start, []).append(group)
    return groups


def _append_elements(parent: ElementTree.Element, elements: Elements) -> None:
    for tag, values in elements.items():
        for value in values if isinstance(values, list) else [values]:
            child = ElementTree.SubElement(parent, tag if tag in _KML_TAGS else f"wpml:{tag}")
            if isinstance(value, Mapping):
                _append_elements(child, value)
            else:
                child.text = str(value)
