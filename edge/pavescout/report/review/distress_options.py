"""The distresses that a reviewer can draw on a section, from the deduct charts of its standard and surface."""

from typing import Literal

import msgspec

from pavescout.inventory.build import SectionInventory
from pavescout.pci.charts import get_chart_set
from pavescout.pci.imagery import DISTRESS_BY_PATTERN
from pavescout.storage.records.pci import DISTRESS_SEVERITIES, ChartLibrary, DistressMeasure, DistressSeverity

type DrawnGeometry = Literal["polygon", "line", "point"]

_GEOMETRY_BY_MEASURE: dict[DistressMeasure, DrawnGeometry] = {"area": "polygon", "length": "line"}
_PATTERN_BY_DISTRESS = {distress: pattern for pattern, distress in DISTRESS_BY_PATTERN.items()}


class DistressOption(msgspec.Struct, frozen=True):
    geometry: DrawnGeometry
    severities: tuple[DistressSeverity, ...]


def list_distress_options(pavement: SectionInventory, custom_charts: ChartLibrary) -> dict[str, DistressOption]:
    """Return the options by `DistressArea.distress`. Linear cracking on asphalt is omitted: it is drawn as cracks."""
    # These are detected, and scored from their outline, even where no chart has their name.
    outlined = ("patch", "pothole") if pavement.surface == "asphalt" else ("patch",)
    options = dict.fromkeys(outlined, DistressOption("polygon", ("low", "medium", "high")))
    for name, chart in get_chart_set(pavement.standard, pavement.surface, custom_charts).distresses.items():
        severities = tuple(severity for severity in DISTRESS_SEVERITIES if severity in chart.curves)
        geometry = _GEOMETRY_BY_MEASURE.get(chart.measure, "point")
        options[_PATTERN_BY_DISTRESS.get(name, name)] = DistressOption(geometry, severities)
    options.pop("linear", None)
    return options


def format_chart_set_name(pavement: SectionInventory) -> str:
    return f"ASTM {pavement.standard}, {pavement.surface}"
