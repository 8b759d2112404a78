"""The reason given to photos whose times match no time in a flight log."""

from datetime import UTC, datetime, timedelta

from pavescout.ingest.telemetry.track import TelemetryTrack
from pavescout.storage.records.images import Image

_MIN_CLOCK_DIFFERENCE_S = 60


def describe_clock_mismatch(photos: list[Image], track: TelemetryTrack) -> str:
    """Return a reason with the time ranges of `track` and `photos`, from which `clock_offset_s` can be calculated."""
    reason = "no moment in the log fits it beyond doubt"
    remedy = "check that the log is this flight's, or set clock_offset_s under [camera]"
    start, end = track.position.times[0], track.position.times[-1]
    camera_times = [photo.camera_time for photo in photos if photo.camera_time]
    if (epoch := track.get_epoch(end)) is None:
        return f"{reason}, and the log records no date; {remedy}"
    reason += f": the log covers {_format_time_range(start + epoch, end + epoch)} UTC"
    if not camera_times:
        return f"{reason}, and the photos record no time; {remedy}"
    times_s = [time.seconds for time in camera_times]
    zone = "UTC" if all(time.has_time_zone for time in camera_times) else "by the camera's clock"
    reason += f", and the photos {_format_time_range(min(times_s), max(times_s))} {zone}"
    remedy += " to the log's time minus the camera's"
    if track.receive_times:
        offset_s = end + epoch - track.get_recorder_time(end)
        if abs(offset_s) > _MIN_CLOCK_DIFFERENCE_S:
            stamps = _format_time_range(start + epoch - offset_s, end + epoch - offset_s)
            remedy += f" ({offset_s:.0f} if the camera agrees with the log's record timestamps, {stamps} UTC)"
    return f"{reason}; {remedy}"


def _format_time_range(start_s: float, end_s: float) -> str:
    try:
        start, end = (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=time_s) for time_s in (start_s, end_s))
    except OverflowError:
        return f"{start_s:.0f} s to {end_s:.0f} s after 1970"
    end_date = "" if start.date() == end.date() else f"{end:%Y-%m-%d} "
    return f"{start:%Y-%m-%d %H:%M:%S} to {end_date}{end:%H:%M:%S}"
