"""The colours of the map and of the KML file."""

from pavescout.report.properties import PropertyRow

PALETTE = {
    "open-longitudinal": "#ff3b30",
    "open-transverse": "#ffb000",
    "sealed-longitudinal": "#2f8bff",
    "sealed-transverse": "#19e0d0",
    "alligator": "#ff4fd8",
    "block": "#b98cff",
    "patch": "#8fe3ff",
    "pothole": "#ff7a59",
    "other-distress": "#fff3a6",
    "wear-under-15": "#3ddc84",
    "wear-15-to-30": "#d7e83a",
    "wear-30-to-50": "#ff8a1f",
    "wear-over-50": "#e0115f",
    "good": "#0f8a4b",
    "satisfactory": "#7fc95b",
    "fair": "#f5dc3c",
    "poor": "#f59a4a",
    "very-poor": "#e8412f",
    "serious": "#9c1620",
    "failed": "#4a3b47",
    "unknown": "#aab2ba",
}

_WEAR_UPPER_BOUNDS = {"wear-under-15": 0.15, "wear-15-to-30": 0.3, "wear-30-to-50": 0.5, "wear-over-50": 2}


def get_palette_key(layer_name: str, row: PropertyRow) -> str:
    """Return the `PALETTE` key for a `row` of the layer `layer_name`."""
    if layer_name == "cracks":
        return f"{row['kind']}-{row['orientation']}"
    if layer_name == "areas":
        return str(row["distress"]) if row["distress"] in PALETTE else "other-distress"
    if layer_name == "markings" and row["damage_ratio"] is not None:
        return next(name for name, upper_bound in _WEAR_UPPER_BOUNDS.items() if row["damage_ratio"] < upper_bound)
    return str(row.get("rating") or "unknown").lower().replace(" ", "-")
