"""Groups of marking categories, and the limits that apply to them."""

from pavescout.storage.records.findings import AIRFIELD_CATEGORIES, GENERIC_ARROW

GLYPH_CATEGORIES = (GENERIC_ARROW, "text", "symbol")
LINE_CATEGORIES = ("line", "stop_line")  # represented as a centreline with a width

MAX_MARKING_GSD_M = 0.052  # a coarser image shows too little of a marking; the documented limit is 50 mm


def get_road_category(category: str) -> str:
    """Return the networks' category for paint of `category`, which differs only for the airfield categories."""
    if category not in AIRFIELD_CATEGORIES:
        return category
    return "text" if category == "runway_designation" else "line"


def get_max_gap_m(category: str) -> float:
    """Return the maximum gap between the parts of one marking of `category`."""
    return {"crosswalk": 1.3, "text": 0.8}.get(category, 0.5)
