"""Imports field inspections and custom curves into a survey."""

import difflib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
import shapely

from pavescout.errors import PavescoutError
from pavescout.geometry.projection import LocalProjection
from pavescout.inventory.build import SectionInventory
from pavescout.inventory.derive import derive_inventories
from pavescout.pci.assessment import ScoringRules, assess_inventory, compute_persistent_outline
from pavescout.pci.charts import get_chart_set
from pavescout.pci.curve_reader import read_curves
from pavescout.pci.inspection_reader import InspectionDefaults, read_inspections
from pavescout.pci.scores import UnitScore
from pavescout.pose.image_layout import load_image_layout
from pavescout.storage.records.pci import ChartLibrary, Inspection
from pavescout.storage.review import ReviewRepository
from pavescout.storage.survey import Survey
from pavescout.text import normalise_text

_MAX_UNIT_AREA_RATIO = 1.5  # the area measured in the field may differ from the site file's


@dataclass(frozen=True)
class InspectionImport:
    """The inspection table and curve files to import. Each replaces any that was stored earlier."""

    table_path: Path | None = None
    uses_us_units: bool = False
    curve_paths: Sequence[Path] = ()

    def save_to_survey(self, survey: Survey) -> None:
        """Validate and store the import. The table names sample units, so `survey` must be analysed first."""
        repository = ReviewRepository(survey.db)
        charts = read_curves(self.curve_paths) if self.curve_paths else repository.load_custom_charts()
        inspections = repository.load_inspections()
        if self.table_path:
            units_by_key = _index_sample_units(survey, charts)
            inspections = _read_inspection_table(self.table_path, units_by_key, self.uses_us_units, charts)
        for inspection in inspections:
            _require_curves(inspection, charts)
        with survey.open_transaction():
            repository.save_custom_charts(charts)
            repository.save_inspections(inspections)


class _UnitContext(NamedTuple):
    score: UnitScore
    pavement: SectionInventory
    projection: LocalProjection | None


def _index_sample_units(survey: Survey, charts: ChartLibrary) -> dict[str, _UnitContext]:
    """Return the report's units by normalised name. A review can change them, so its corrections are applied."""
    corrections = ReviewRepository(survey.db).load_corrections()
    rules = ScoringRules(survey.load_settings().pci.count_sealed, charts)
    return {
        _normalise_unit_name(score.unit.name): _UnitContext(score, section.pavement, inventory.projection)
        for inventory in derive_inventories(survey, load_image_layout(survey))
        for section in assess_inventory(inventory, corrections, rules).sections
        for score in section.units
    }


def _normalise_unit_name(name: str) -> str:
    return normalise_text(name).casefold()


def _read_inspection_table(
    table_path: Path, units_by_key: dict[str, _UnitContext], uses_us_units: bool, charts: ChartLibrary
) -> list[Inspection]:
    def get_defaults(name: str) -> InspectionDefaults:
        if _normalise_unit_name(name) not in units_by_key:
            close_matches = difflib.get_close_matches(_normalise_unit_name(name), units_by_key, n=1, cutoff=0)
            hint = f", such as {units_by_key[close_matches[0]].score.unit.name}" if close_matches else ""
            raise PavescoutError(f"{table_path} has a unit {name}. Use the report's names{hint}.")
        score, pavement, _ = units_by_key[_normalise_unit_name(name)]
        size = score.unit.outline.area if pavement.surface == "asphalt" else len(score.unit.slabs) or None
        estimate = score.imagery_estimate
        distresses = [entry.distress for entry in estimate.calculation.recorded] if estimate else None
        return InspectionDefaults(pavement.standard, pavement.surface, size, distresses)

    inspections = read_inspections(table_path, get_defaults, uses_us_units, charts)
    for name, count in Counter(_normalise_unit_name(inspection.unit) for inspection in inspections).items():
        if count > 1:
            unit = units_by_key[name].score.unit
            raise PavescoutError(f"{table_path} has {unit.name} in two sections. Give it one.")
    return [
        _bind_inspection_to_unit(inspection, units_by_key[_normalise_unit_name(inspection.unit)], table_path)
        for inspection in inspections
    ]


def _bind_inspection_to_unit(inspection: Inspection, unit_context: _UnitContext, table_path: Path) -> Inspection:
    """Validate `inspection` against its unit, and return it with the unit's current name and outline."""
    score, pavement, projection = unit_context
    unit = score.unit
    if (inspection.standard, inspection.surface) != (pavement.standard, pavement.surface):
        raise PavescoutError(
            f"{unit.name} is {pavement.surface} under {pavement.standard} in the survey, but not "
            f"in {table_path}. Correct the table or the site file."
        )
    if pavement.surface == "asphalt" and inspection.size > _MAX_UNIT_AREA_RATIO * unit.outline.area:
        raise PavescoutError(
            f"{unit.name} has {unit.outline.area:,.0f} m² in the survey, but "
            f"{inspection.size:,.0f} m² in {table_path}. Check its name and --units, or leave its area "
            "empty."
        )
    outline_wkt = shapely.to_wkt(compute_persistent_outline(unit, projection), rounding_precision=-1)
    return msgspec.structs.replace(inspection, unit=unit.name, outline_wkt=outline_wkt)


def _require_curves(inspection: Inspection, charts: ChartLibrary) -> None:
    charts_by_name = get_chart_set(inspection.standard, inspection.surface, charts).distresses
    for distress in inspection.distresses:
        if distress.name not in charts_by_name or distress.severity not in charts_by_name[distress.name].curves:
            raise PavescoutError(
                f"The inspection of {inspection.unit} needs a curve for {distress.name}, "
                f"{distress.severity}. Add it to --curves, or give --distresses again."
            )
