"""Builds the table that an inspector fills in on foot, and that `--distresses` reads back."""

import numpy as np

from pavescout.pci.assessment import Assessment
from pavescout.pci.inspection_reader import FIELD_SHEET_SOURCE
from pavescout.pci.scores import SectionScore, UnitScore
from pavescout.report.layers import FeatureLayer, build_rows_with_coordinates
from pavescout.report.properties import PropertyRow
from pavescout.storage.records.pci import US_TO_METRIC_FACTORS

FIELD_SHEET_NAME = "exports/field-sheet.csv"
FIELD_SHEETS_PDF_NAME = "exports/field-sheets.pdf"


def build_field_sheet_rows(assessments: list[Assessment], uses_us_units: bool) -> list[PropertyRow]:
    """Return a blank row for each unit to walk. Stored inspections are repeated, since an import replaces them all."""
    sheet_rows = []
    for assessment in assessments:
        outlines, rows = [], []
        for section in assessment.sections:
            for score in [*(score for score in section.units if score.inspection), *section.units_to_walk]:
                unit_rows = _build_unit_rows(score, section, uses_us_units)
                outlines += [score.unit.outline] * len(unit_rows)
                rows += unit_rows
        layer = FeatureLayer(assessment.inventory.projection, np.array(outlines, object), rows)
        sheet_rows += build_rows_with_coordinates(layer)
    return sheet_rows


def _build_unit_rows(score: UnitScore, section: SectionScore, uses_us_units: bool) -> list[PropertyRow]:
    inspection = score.inspection
    row = {
        "unit": score.unit.name,
        **dict.fromkeys(("distress", "severity", "quantity")),
        "type": score.sample_type or "random",
        # Left empty, these default to the whole unit and to --units.
        "area": None,
        "units": "ft" if uses_us_units else "m" if inspection else None,
        "source": "walk" if inspection else FIELD_SHEET_SOURCE,
    }
    if inspection is None:
        return [row]
    factors = US_TO_METRIC_FACTORS if uses_us_units else dict.fromkeys(US_TO_METRIC_FACTORS, 1.0)
    row["area"] = round(inspection.size / factors["area" if inspection.surface == "asphalt" else "slabs"], 2)
    return [
        row
        | {
            "distress": distress.name,
            "severity": distress.severity,
            "quantity": round(distress.quantity / factors[section.charts.distresses[distress.name].measure], 4),
        }
        for distress in inspection.distresses
    ] or [row | {"distress": "none"}]
