"""The `plan` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pavescout.cli.options import SettingsOption, make_file_option, print_warnings
from pavescout.errors import PavescoutError

if TYPE_CHECKING:
    from pavescout.flight.job import Job, JobPlan
    from pavescout.geometry.intrinsics import CameraIntrinsics
    from pavescout.geometry.projection import LocalProjection
    from pavescout.settings import Settings
    from pavescout.storage.records.site import Section

_MAX_UNREACHABLE_M2 = 1.0


def plan_flight(
    site_path: Annotated[Path, Argument(metavar="SITE", exists=True, help="The pavement as polygons.")],
    output_path: Annotated[Path, Option("--out", metavar="NAME", help="Writes the missions and NAME.png.")],
    aircraft_name: Annotated[
        str, Option("--aircraft", metavar="NAME", help="ardupilot, px4, or a DJI model such as mavic-3e.")
    ] = "ardupilot",
    battery_minutes: Annotated[
        float | None, Option("--battery-minutes", min=1, max=600, help="The longest flight, less your reserve.")
    ] = None,
    section_names: Annotated[
        list[str] | None, Option("--section", metavar="NAME", help="Plan only this section. Repeat it for each.")
    ] = None,
    fence_path: Annotated[
        Path | None, make_file_option("--fence", "Keep the geofence and rally points of this .plan file.")
    ] = None,
    home: Annotated[
        tuple[float, float] | None, Option("--home", metavar="LAT LON", help="The take-off point of every mission.")
    ] = None,
    gsd_mm: Annotated[float, Option("--gsd", metavar="MM", min=0.3, max=25, help="Millimetres a pixel.")] = 4,
    photo_path: Annotated[
        Path | None, Option("--photo", metavar="FILE", exists=True, help="Any photo from the camera.")
    ] = None,
    photo_size_px: Annotated[
        tuple[int, int] | None, Option("--photo-size", metavar="W H", min=64, help="Instead of --photo.")
    ] = None,
    fov_deg: Annotated[
        float | None, Option("--fov", metavar="DEG", min=2, max=129, help="Field of view across the width.")
    ] = None,
    forward_overlap: Annotated[float, Option("--overlap", min=0.3, max=0.95, help="Forward overlap.")] = 0.75,
    side_overlap: Annotated[float, Option("--side-overlap", min=0.1, max=0.9, help="Between strips.")] = 0.35,
    shutter_denominator: Annotated[int, Option("--shutter", metavar="N", min=30, help="An exposure of 1/N s.")] = 1000,
    min_interval_s: Annotated[float | None, Option("--interval", min=0.05, help="Least seconds between shots.")] = None,
    settings_path: SettingsOption = None,
) -> None:
    """Plan missions for DJI, ArduPilot or PX4."""
    from dataclasses import replace

    from pavescout.flight import parameters
    from pavescout.flight.aircraft import DjiAircraft, get_aircraft
    from pavescout.flight.fence import Geofence, read_geofence
    from pavescout.flight.job import Job, plan_job
    from pavescout.flight.mission import FlightPattern
    from pavescout.flight.verdict import is_gsd_too_coarse
    from pavescout.ingest.site import read_site
    from pavescout.pose.placement import make_site_projection, project_sections
    from pavescout.settings import read_settings

    settings, aircraft, gsd_m = read_settings(settings_path), get_aircraft(aircraft_name), gsd_mm / 1000
    default_intrinsics, mount_yaw_deg = None, settings.camera.mount_deg[0]
    if isinstance(aircraft, DjiAircraft):
        default_intrinsics, mount_yaw_deg = aircraft.intrinsics, 0
    intrinsics = _resolve_intrinsics(photo_path, photo_size_px, fov_deg, settings, default_intrinsics)
    footprint_m = parameters.compute_footprint_size_m(intrinsics, gsd_m, mount_yaw_deg)
    height_m = parameters.compute_flight_height_m(intrinsics, gsd_m)
    pattern = FlightPattern(height_m, 0, *footprint_m, forward_overlap, side_overlap)
    interval_s = min_interval_s or aircraft.min_interval_s
    speed_m_s, limiting_factor = parameters.compute_max_speed(pattern, gsd_m, 1 / shutter_denominator, interval_s)
    # Mission files give the speed to 0.1 m/s, and the battery must last at that speed.
    pattern = replace(pattern, speed_m_s=round(speed_m_s, 1))

    projection = make_site_projection(sections := read_site(site_path))
    sections = project_sections(projection, sections)
    site_names = {section.name.casefold(): section.name for section in sections}
    if unknown_names := [name for name in section_names or () if name.casefold() not in site_names]:
        raise PavescoutError(f"{site_path} has no section {unknown_names[0]}. It has {', '.join(site_names.values())}.")
    if home and not (abs(home[0]) <= 90 and abs(home[1]) <= 180):
        raise PavescoutError("--home is out of range. Give its latitude first, then its longitude, in degrees.")
    geofence = read_geofence(fence_path) if fence_path else Geofence()
    job = Job(aircraft_name, battery_minutes, section_names or [], home, geofence)
    plan = plan_job(job, sections, pattern, projection)
    if not plan.missions:
        raise PavescoutError("No pavement can be flown inside the fence and clear of the other sections. Check both.")

    stem = output_path.with_suffix("") if output_path.suffix in (".plan", ".waypoints", ".kmz") else output_path
    summary_lines = [
        f"Height   {height_m:.1f} m above the take-off point, for {gsd_mm:g} mm a pixel",
        f"Speed    {speed_m_s:.1f} m/s, limited by {limiting_factor}",
        f"Trigger  every {pattern.trigger_distance_m:.2f} m",
    ]
    if not isinstance(aircraft, DjiAircraft):
        summary_lines.append(f"Fence    {_describe_fence(job, fence_path)}")
    elif fence_path:
        summary_lines.append(f"Fence    the route keeps to that of {fence_path}, but a DJI mission cannot hold one")
    warnings = _write_outputs(plan, sections, projection, stem, site_path, summary_lines)
    if plan.unreachable_area.area > _MAX_UNREACHABLE_M2:
        area = f"{plan.unreachable_area.area:,.0f} m2 of the pavement"
        warnings.append(f"The fence or other sections put {area} out of reach, so it is not planned.")
    if is_gsd_too_coarse(gsd_m, settings):
        cause = f"--gsd {gsd_mm:g} exceeds coarsest_mm = {settings.pilot.max_gsd_mm:g}, so expect RE-FLY."
        warnings.append(f"{cause} A PCI needs 10 mm or finer; for markings alone, raise coarsest_mm.")
    print_warnings(warnings)


def _resolve_intrinsics(
    photo_path: Path | None,
    photo_size_px: tuple[int, int] | None,
    fov_deg: float | None,
    settings: "Settings",
    default: "CameraIntrinsics | None",
) -> "CameraIntrinsics":
    from pavescout.geometry.intrinsics import CameraIntrinsics
    from pavescout.ingest.image_records import build_image_record

    image = photo_path and build_image_record(photo_path, "", photo_path.name, settings)
    size_px = (image.width, image.height) if image and image.width else photo_size_px
    if default and not photo_path:
        default = default.fit_to_size(*size_px) if size_px else default
        size_px = (default.width, default.height)
    if size_px and (fov_deg := fov_deg or settings.camera.field_of_view_deg):
        return CameraIntrinsics.from_field_of_view(*size_px, fov_deg)
    if intrinsics := image.intrinsics if image else default:
        return intrinsics
    raise PavescoutError(
        "The camera is unknown. Give a DJI --aircraft, --photo with a focal length in its EXIF, "
        "or --photo-size and --fov."
    )


def _describe_fence(job: "Job", fence_path: Path | None) -> str:
    from pavescout.flight.fence import FENCE_MARGIN_M

    zone_count, rally_count = job.geofence.zone_count, len(job.geofence.rally_points.points)
    zones = f"zones kept: {zone_count}" if zone_count else f"a new inclusion fence, {FENCE_MARGIN_M:g} m around the job"
    source = f"rally points kept: {rally_count} (from {fence_path})" if fence_path else "no rally points"
    remedy = "" if fence_path else " To keep those, give --fence."
    return f"{zones}; {source}\n         Uploading a .plan replaces the aircraft's fence and rally points.{remedy}"


def _write_outputs(
    plan: "JobPlan",
    sections: list["Section"],
    projection: "LocalProjection",
    stem: Path,
    site_path: Path,
    summary_lines: list[str],
) -> list[str]:
    """Write and describe the missions, the picture and the job file. Return any warnings."""
    import msgspec

    from pavescout.atomic_write import write_file_atomically
    from pavescout.flight.job import encode_mission_files, get_job_path, list_mission_files
    from pavescout.flight.picture import draw_plan

    missions, captions = plan.missions, []
    files: dict[Path, bytes] = {}
    for number, mission in enumerate(missions, 1):
        name = f"{stem}-{number:02d}" if len(missions) > 1 else str(stem)
        contents = encode_mission_files(mission, plan.job, projection)
        files |= {Path(name + suffix): content for suffix, content in contents.items()}
        longitude, latitude = projection.to_degrees(mission.takeoff_position[None])[0]
        captions.append(
            f"{Path(name).name}{next(iter(contents))}: {mission.photo_count} photos in "
            f"{mission.duration_minutes:.1f} minutes; take off at {latitude:.6f}, {longitude:.6f}"
        )
    totals = (
        f"{sum(mission.photo_count for mission in missions)} photos in "
        f"{sum(mission.duration_minutes for mission in missions):.1f} minutes, on {len(missions)} "
        f"{'battery' if len(missions) == 1 else 'batteries'} of {plan.job.get_battery_minutes():g} minutes"
    )
    files[Path(f"{stem}.png")] = draw_plan(plan, sections, projection, totals, captions)
    if any(path.exists() and path.samefile(site_path) for path in files):
        raise PavescoutError(f"--out {stem} would overwrite the site file {site_path}. Give another name.")
    for path, content in files.items():
        write_file_atomically(path, content)
    print(*summary_lines, f"Flight   {totals}", *(f"         {caption}" for caption in captions), sep="\n")
    print(f"Wrote {', '.join(map(str, files))}. The missions know nothing of obstacles: check them.")

    warnings, job_path = [], get_job_path(site_path)
    try:
        write_file_atomically(job_path, msgspec.json.format(msgspec.json.encode(plan.job)))
        print(f"Keep {job_path} beside the site file: re-fly plans take their aircraft and fence from it.")
    except OSError as error:
        warnings.append(
            f"Cannot write {job_path} ({error.strerror}), so re-fly plans will lack this job's aircraft and fence. "
            "Plan from a copy of the site file in a writable directory."
        )
    if stale_paths := [path for path in list_mission_files(stem) if path not in files and not path.samefile(site_path)]:
        warnings.append(f"These files are not part of this plan: {', '.join(map(str, stale_paths))}. Do not fly them.")
    return warnings


COMMANDS = {"plan": plan_flight}
