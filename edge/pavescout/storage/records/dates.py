"""Grouping of images into visits: runs of imagery with no gap of more than `MAX_VISIT_GAP_S`."""

from collections.abc import Iterable
from datetime import UTC, datetime

from pavescout.storage.records.images import Image

MAX_VISIT_GAP_S = 3 * 86_400
"""A longer gap separates two surveys. A survey that pauses from Friday to Monday stays one."""

_MIN_TIMESTAMP_S, _MAX_TIMESTAMP_S = 946_684_800, 7_258_118_400  # the years 2000 and 2200


def is_valid_timestamp(timestamp: float) -> bool:
    return _MIN_TIMESTAMP_S < timestamp < _MAX_TIMESTAMP_S


def get_timestamp(image: Image) -> float | None:
    """Return when `image` was taken, or None if it is undated or its clock was not set."""
    timestamp = image.capture_time or image.sort_time
    return timestamp if is_valid_timestamp(timestamp) else None


def group_by_visit(images: Iterable[Image]) -> list[list[Image]]:
    """Return the dated `images` in chronological groups, each in chronological order."""
    timestamps = {image: timestamp for image in images if (timestamp := get_timestamp(image))}
    visits: list[list[Image]] = []
    for image in sorted(timestamps, key=timestamps.__getitem__):
        if not visits or timestamps[image] - timestamps[visits[-1][-1]] > MAX_VISIT_GAP_S:
            visits.append([])
        visits[-1].append(image)
    return visits


def format_date(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).date().isoformat()


def format_visit_dates(images: Iterable[Image]) -> str:
    """Return the date or date range of each visit among `images`."""
    ranges = []
    for visit in group_by_visit(images):
        dates = (format_date(get_timestamp(image) or 0) for image in (visit[0], visit[-1]))
        ranges.append(" to ".join(dict.fromkeys(dates)))
    return " and ".join(ranges) or "an unknown date"
