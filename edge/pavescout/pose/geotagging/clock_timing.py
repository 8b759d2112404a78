"""Estimation of capture times when the autopilot reports no triggers."""

from statistics import median

from pavescout.ingest.telemetry.track import TelemetryTrack
from pavescout.settings import CameraSettings
from pavescout.storage.records.images import CameraTime, Image

TIME_ZONE_STEP_S = 900
_TIME_ZONE_OFFSETS_S = range(-14 * 3600, 12 * 3600 + 1, TIME_ZONE_STEP_S)
_MAX_LATENCY_SPREAD_S, _MAX_TRUSTED_LATENCY_S = 2.0, 4.0


def estimate_times_from_clock(photos: list[Image], track: TelemetryTrack, camera: CameraSettings) -> dict[str, float]:
    """Return boot times by image ID from the camera clock, in the only time zone that fits the flight, if any."""
    clocks = {photo.id: photo.camera_time for photo in photos if photo.camera_time}
    epoch = track.get_epoch(track.position.times[-1]) if track.position else None
    if epoch is None or not clocks:
        return {}

    def apply_offset(offset_s: float) -> dict[str, float]:
        return {key: _get_midpoint_time(clock) + offset_s - epoch for key, clock in clocks.items()}

    if camera.clock_offset_s is not None:
        return apply_offset(camera.clock_offset_s)
    zones = [0] if all(clock.has_time_zone for clock in clocks.values()) else _TIME_ZONE_OFFSETS_S
    airborne_counts = {zone: sum(_is_airborne(track, time) for time in apply_offset(zone).values()) for zone in zones}
    best_zones = [zone for zone, count in airborne_counts.items() if count >= 0.9 * max(airborne_counts.values())]
    return apply_offset(best_zones[0]) if len(best_zones) == 1 else {}


def estimate_times_in_flight(
    photos: list[Image], track: TelemetryTrack, camera: CameraSettings
) -> tuple[dict[str, float], str]:
    """Return boot times by image ID, and their source: "clock" if the arrivals confirm it, otherwise "arrival"."""
    arrivals = {photo.id: track.to_boot_time(photo.arrival_time) for photo in photos if photo.arrival_time is not None}
    arrival_estimates = {key: time - camera.delivery_s for key, time in arrivals.items()}
    clocks = {photo.id: photo.camera_time for photo in photos if photo.camera_time}
    if not clocks or (len(clocks) > 2 and len(set(clocks.values())) == 1):  # The clock is absent or stopped.
        return arrival_estimates, "arrival"
    latencies = compute_latencies({key: _get_midpoint_time(clock) for key, clock in clocks.items()}, arrivals, track)
    min_latency = min(latencies.values())
    is_batched = median(latencies.values()) - min_latency > _MAX_LATENCY_SPREAD_S
    if camera.clock_offset_s is not None or is_batched:
        return estimate_times_from_clock(photos, track, camera), "clock"
    if not all(clock.has_subseconds for clock in clocks.values()):
        late_ids = {key for key, seconds in latencies.items() if seconds - min_latency > _MAX_LATENCY_SPREAD_S}
        return {key: time for key, time in arrival_estimates.items() if key not in late_ids}, "arrival"
    # The shortest delivery time, assuming that the clock is correct in some time zone.
    fastest_delivery_s = (min_latency + (track.get_epoch(max(arrivals.values())) or 0) + 0.1) % TIME_ZONE_STEP_S - 0.1
    is_clock_trusted = fastest_delivery_s < _MAX_TRUSTED_LATENCY_S + camera.delivery_s
    offset = min_latency - (fastest_delivery_s if is_clock_trusted else camera.delivery_s)
    times = {key: clock.seconds + offset for key, clock in clocks.items()}
    return times, "clock" if is_clock_trusted else "arrival"


def compute_latencies(times: dict[str, float], arrivals: dict[str, float], track: TelemetryTrack) -> dict[str, float]:
    """Return `arrivals` minus `times` by image ID. Arrivals after the telemetry ends are extrapolated, so omitted.

    If every arrival is after the end, the earliest is used.
    """
    end = track.position.times[-1] if track.position else 0
    covered_ids = [key for key in times if arrivals[key] <= end]
    covered_ids = covered_ids or [min(times, key=arrivals.__getitem__)]
    return {key: arrivals[key] - times[key] for key in covered_ids}


def _get_midpoint_time(camera_time: CameraTime) -> float:
    return camera_time.seconds + (0 if camera_time.has_subseconds else 0.5)


def _is_airborne(track: TelemetryTrack, time: float) -> bool:
    position = track.position.find_nearest(time, tolerance_s=2)
    return position is not None and position.above_home_m > 1
