"""Evaluates a survey against a field inspection."""

import json
from pathlib import Path
from typing import Any

from pavescout.cracks.metrics import LengthMetrics
from pavescout.errors import PavescoutError
from pavescout.pci.calculation import calculate_pci
from pavescout.pci.charts import get_chart_set
from pavescout.pci.imagery import DISTRESS_BY_PATTERN
from pavescout.pci.inspection_reader import InspectionDefaults, read_inspections
from pavescout.storage.database import open_reader
from pavescout.storage.records.findings import CRACK_KINDS, ORIENTATIONS
from pavescout.storage.records.pci import ChartLibrary, Inspection
from pavescout.storage.review import ReviewRepository
from pavescout_models.evaluation.results import ClassResult, CrackEvaluation, UnitResult

_LENGTH_PROPERTIES = [f"{kind}_{orientation}_m" for kind in CRACK_KINDS for orientation in ORIENTATIONS]
# For each class: the distress name, and the units.geojson properties that sum to its quantity.
_FIELD_CLASSES = {
    "linear, m": (DISTRESS_BY_PATTERN["linear"], _LENGTH_PROPERTIES),
    "alligator, m2": (DISTRESS_BY_PATTERN["alligator"], ["alligator_m2"]),
    "block, m2": (DISTRESS_BY_PATTERN["block"], ["block_m2"]),
}
_METHOD_DESCRIPTION = (
    "Totals for each unit. False and missed cracks cancel within a unit, so the true HI and MEI are at least these."
)


def evaluate_against_inspections(survey_directory: Path, table_path: Path, is_us_units: bool) -> CrackEvaluation:
    with open_reader(survey_directory) as survey:
        custom_charts = ReviewRepository(survey.db).load_custom_charts()
    features = json.loads((survey_directory / "units.geojson").read_bytes())["features"]
    units = {feature["properties"]["unit"].casefold(): feature["properties"] for feature in features}

    def get_unit(name: str) -> dict[str, Any]:
        if name.casefold() not in units:
            raise PavescoutError(f"The survey has no unit {name}. Use the names in its report.")
        unit: dict[str, Any] = units[name.casefold()]
        if not unit["assessed_m2"]:
            raise PavescoutError(f"The survey did not assess {name}. Take it out of {table_path}.")
        return unit

    def get_defaults(name: str) -> InspectionDefaults:
        unit = get_unit(name)
        return InspectionDefaults(unit["standard"], unit["surface"], unit["area_m2"])

    inspections = read_inspections(table_path, get_defaults, is_us_units, custom_charts)
    if not inspections:
        raise PavescoutError(f"{table_path} lists no units. Add a row for each distress.")
    results = [_compute_unit_result(inspection, get_unit(inspection.unit), custom_charts) for inspection in inspections]
    return CrackEvaluation(_METHOD_DESCRIPTION, results)


def _compute_unit_result(inspection: Inspection, unit: dict[str, Any], custom_charts: ChartLibrary) -> UnitResult:
    # The inspection covers the whole unit, but the survey may have assessed only part of it.
    assessed_fraction = unit["assessed_m2"] / unit["area_m2"]
    classes = {}
    for label, (name, properties) in _FIELD_CLASSES.items():
        quantities = [distress.quantity for distress in inspection.distresses if distress.name == name]
        actual = assessed_fraction * sum(quantities)
        predicted = sum(unit[key] for key in properties)
        metrics = LengthMetrics(predicted, max(predicted - actual, 0), actual, max(actual - predicted, 0))
        classes[label] = ClassResult(metrics)
    charts = get_chart_set(inspection.standard, inspection.surface, custom_charts)
    true_pci = calculate_pci(inspection.distresses, inspection.size, charts).pci
    return UnitResult(unit["unit"], unit["assessed_m2"], classes, true_pci, unit["pci"])
