"""A job: the aircraft and limits under which pavement is flown, and the missions that result."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import shapely

from pavescout.errors import PavescoutError
from pavescout.flight.aircraft import DEFAULT_AIRCRAFT, MAV_AUTOPILOT_ARDUPILOTMEGA, DjiAircraft, get_aircraft
from pavescout.flight.airspace import Airspace
from pavescout.flight.fence import Geofence, Latitude, Longitude, add_inclusion_zone
from pavescout.flight.legs import plan_legs
from pavescout.flight.mission import FlightPattern, Mission
from pavescout.flight.mission_files import encode_qgc_plan, encode_waypoint_file
from pavescout.flight.routing import route_missions
from pavescout.flight.wpml import encode_wpml
from pavescout.geometry.polygons import intersect_polygons, subtract_polygons, union_polygons
from pavescout.geometry.projection import MAX_PROJECTION_RADIUS_M, LocalProjection
from pavescout.storage.records.site import Section
from pavescout.user_files import read_text

_AIRSPACE_MARGIN_M = 1000.0


class Job(msgspec.Struct, frozen=True):
    """The options of `pavescout plan` that also apply to a re-fly plan."""

    aircraft: str = DEFAULT_AIRCRAFT
    battery_minutes: Annotated[float, msgspec.Meta(ge=1)] | None = None
    section_names: list[str] = []
    """The sections that are closed to traffic. If empty, all are."""
    home: tuple[Latitude, Longitude] | None = None
    geofence: Geofence = msgspec.field(default_factory=Geofence)

    def includes_section(self, section: Section) -> bool:
        return not self.section_names or section.name.casefold() in map(str.casefold, self.section_names)

    def get_battery_minutes(self) -> float:
        return self.battery_minutes or get_aircraft(self.aircraft).battery_minutes


@dataclass(frozen=True)
class JobPlan:
    job: Job
    """The job, with an inclusion fence if it had no fence and its mission format holds one."""
    missions: list[Mission]
    unreachable_area: shapely.Geometry
    """The pavement that the fence or the other sections put out of the camera's reach."""


def plan_job(
    job: Job,
    sections: list[Section],
    pattern: FlightPattern,
    projection: LocalProjection,
    gaps: shapely.Geometry | None = None,
) -> JobPlan:
    """Plan each of the job's `sections`, which are in metres, or only their `gaps`."""
    outlines = [section.shape for section in sections if job.includes_section(section)]
    other_area = union_polygons([section.shape for section in sections if not job.includes_section(section)])
    areas = outlines
    if gaps is not None:
        areas = [intersect_polygons(outline, gaps) for outline in outlines] if sections else [gaps]
    home = None
    if job.home:
        if projection.compute_distance_m(*job.home[::-1]) > MAX_PROJECTION_RADIUS_M:
            raise PavescoutError("--home is far from the site. Give its latitude first, then its longitude.")
        home = projection.to_metres(np.array([job.home[::-1]]))[0]
    extent = [*outlines, *areas, *([] if home is None else [shapely.Point(home)])]
    bounds = shapely.GeometryCollection([*extent, other_area]).envelope.buffer(_AIRSPACE_MARGIN_M, join_style="mitre")
    fenced_area = job.geofence.clip_area(bounds, projection)
    airspace = Airspace(subtract_polygons(fenced_area, other_area), pattern)
    if home is not None and not airspace.contains_point(home):
        raise PavescoutError("--home is outside the fence, or on or beside a section that is not planned. Move it.")

    legs = [leg for area in areas for leg in plan_legs(area, pattern)]
    legs, unreachable_area = airspace.confine_legs(legs, union_polygons(areas))
    missions = route_missions(legs, pattern, airspace, job.get_battery_minutes(), home) if legs else []
    if missions and not (job.geofence.zone_count or isinstance(get_aircraft(job.aircraft), DjiAircraft)):
        extent += [shapely.LineString(mission.route) for mission in missions]
        job = msgspec.structs.replace(job, geofence=add_inclusion_zone(job.geofence, extent, projection))
    return JobPlan(job, missions, unreachable_area)


def encode_mission_files(mission: Mission, job: Job, projection: LocalProjection) -> dict[str, bytes]:
    """Return the content of each file that the job's aircraft can load, by suffix."""
    aircraft = get_aircraft(job.aircraft)
    if isinstance(aircraft, DjiAircraft):
        return {".kmz": encode_wpml(mission, projection, aircraft)}
    files = {".plan": encode_qgc_plan(mission, projection, job.geofence, aircraft.firmware_type)}
    if aircraft.firmware_type == MAV_AUTOPILOT_ARDUPILOTMEGA:
        files[".waypoints"] = encode_waypoint_file(mission, projection)
    return files


def list_mission_files(stem: Path) -> list[Path]:
    """Return the existing mission files named `stem`, with or without a battery number."""
    name_pattern = re.compile(rf"{re.escape(stem.name)}(-\d\d+)?\.(plan|waypoints|kmz)")
    return sorted(path for path in stem.parent.iterdir() if name_pattern.fullmatch(path.name))


def get_job_path(site_path: Path) -> Path:
    """Return the path of the job file, which a survey imports together with `site_path`."""
    return site_path.with_name(f"{site_path.stem}.job.json")


def read_job(path: Path) -> Job:
    try:
        job = msgspec.json.decode(read_text(path), type=Job)
    except msgspec.DecodeError as error:
        raise PavescoutError(f"Cannot read {path}: {error}. Run `pavescout plan` again to rewrite it.") from error
    get_aircraft(job.aircraft)
    return job
