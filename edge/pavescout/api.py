"""The public Python interface, documented in docs/python.md. The commands call these functions.

Each function imports its dependencies lazily, because importing all of them takes over a second.
"""

from __future__ import annotations

import datetime
from collections.abc import Iterable
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from pavescout.errors import PavescoutError
from pavescout.extras import require_extra
from pavescout.text import format_names

if TYPE_CHECKING:
    from pavescout.pci.inspection_results import InspectedSection
    from pavescout.pipeline.refinement import RefinementResult
    from pavescout.reference.files import ReferenceManifest
    from pavescout.report.outputs import ProcessingOutcome
    from pavescout.report.properties import PropertyRow
    from pavescout.report.results import SurveyResults
    from pavescout.settings import Standard, Surface
    from pavescout.storage.records.reference import RefinementMethod
    from pavescout.sync.commands import SyncResult

__all__ = [
    "PavescoutError",
    "compare",
    "notes_on",
    "pci",
    "process",
    "read",
    "reference",
    "refine",
    "report",
    "sync",
    "undo_refinement",
]

FilePath = str | PathLike[str]
FilePaths = FilePath | Iterable[FilePath] | None
Units = Literal["metric", "us"]

_MAX_LISTED_NAMES = 3


class InspectionScores(NamedTuple):
    units: list[PropertyRow]
    sections: list[InspectedSection]
    cautions: list[str]


def process(
    source: FilePath,
    out: FilePath,
    *,
    site: FilePath | None = None,
    log: FilePaths = None,
    gsd: float | None = None,
    axis: float | None = None,
    standard: Standard | None = None,
    surface: Surface | None = None,
    model: FilePath | None = None,
    settings: FilePath | None = None,
    date: datetime.date | str | None = None,
    same_survey: bool = False,
) -> ProcessingOutcome:
    """Analyse the photo, directory or GeoTIFF `source` into the survey directory `out`, and write its outputs."""
    from pavescout.pipeline import batch

    base_settings = batch.resolve_settings(Path(out), _require_optional_path(settings))
    overrides: dict[str, dict[str, object]] = {
        "analysis": {"gsd_mm": gsd, "axis_deg": axis, "model": _resolve_optional_path(model)},
        "pci": {"standard": standard, "surface": surface},
    }
    survey_settings = base_settings.apply_overrides(overrides)
    source_path, site_path = _require_path(source), _require_optional_path(site)
    outcome = batch.process_images(
        source_path, Path(out), survey_settings, site_path, _require_paths(log), _parse_date(date), same_survey
    )
    if not outcome.has_usable_images:
        raise PavescoutError("\n".join(["None of the images could be used.", *notes_on(outcome)]))
    return outcome


def report(
    folder: FilePath,
    *,
    site: FilePath | None = None,
    log: FilePaths = None,
    standard: Standard | None = None,
    surface: Surface | None = None,
    distresses: FilePath | None = None,
    units: Units = "metric",
    curves: FilePaths = None,
    crs: str | None = None,
    mosaic: bool | None = None,
    model: FilePath | None = None,
    settings: FilePath | None = None,
    reanalyse: bool = False,
) -> ProcessingOutcome:
    """Finish the outstanding work of the survey in `folder`, and rewrite its outputs."""
    from pavescout.pci.inspection_import import InspectionImport
    from pavescout.pipeline import batch

    field_data = InspectionImport(_require_optional_path(distresses), _is_us_units(units), _require_paths(curves))
    overrides: dict[str, dict[str, object]] = {
        "analysis": {"model": _resolve_optional_path(model)},
        "pci": {"standard": standard, "surface": surface},
        "report": {"crs": crs, "mosaic": mosaic},
    }
    inspection_import = field_data if field_data.table_path or field_data.curve_paths else None
    site_path, log_paths = _require_optional_path(site), _require_paths(log)
    settings_path = _require_optional_path(settings)
    return batch.rebuild_outputs(
        Path(folder), site_path, log_paths, settings_path, overrides, inspection_import, reanalyse
    )


def read(folder: FilePath) -> SurveyResults:
    """Return the current findings and scores of the survey in `folder`. Writes nothing."""
    from pavescout.report.results import load_survey_results
    from pavescout.storage.database import open_reader

    with open_reader(Path(folder)) as survey:
        return load_survey_results(survey)


def sync(
    source: FilePath,
    destination: FilePath,
    *,
    results_only: bool = False,
    port: int | None = None,
    identity: FilePath | None = None,
    known_hosts: FilePath | None = None,
    same_survey: bool = False,
) -> SyncResult:
    """Copy a survey from `source` (`user@host:path` or a directory), and merge it into `destination`."""
    from pavescout.sync import commands
    from pavescout.sync.remote import SshOptions

    ssh_options = SshOptions(port, _require_optional_path(identity), Path(known_hosts) if known_hosts else None)
    return commands.sync_survey(fspath(source), Path(destination), ssh_options, results_only, same_survey)


def reference(
    source: FilePath,
    out: FilePath,
    *,
    log: FilePaths = None,
    gcp: FilePath | None = None,
    check: FilePath | None = None,
    cloud: FilePath | None = None,
    sparse: bool = False,
    settings: FilePath | None = None,
) -> ReferenceManifest:
    """Build a site's 3D model in `out` from `source`, a photo directory or a survey."""
    with require_extra("laptop"):
        from pavescout.pipeline.refinement import create_reference
        from pavescout.reference.build import ReferenceOptions

    gcp_path, check_path, cloud_path = map(_require_optional_path, (gcp, check, cloud))
    options = ReferenceOptions(gcp_path, check_path, cloud_path, not sparse)
    source_path, log_paths = _require_path(source), _require_paths(log)
    return create_reference(source_path, Path(out), log_paths, _require_optional_path(settings), options)


def refine(folder: FilePath, reference: FilePath, *, method: RefinementMethod = "pnp") -> RefinementResult:
    """Register the photos of the survey in `folder` to `reference`, and rewrite its outputs."""
    with require_extra("laptop"):
        from pavescout.pipeline import refinement

    return refinement.refine_survey(Path(folder), Path(reference), _validate_choice("method", method, "pnp", "idw"))


def undo_refinement(folder: FilePath) -> ProcessingOutcome:
    """Restore the unrefined poses of the survey in `folder`, and rewrite its outputs."""
    with require_extra("laptop"):
        from pavescout.pipeline import refinement

    return refinement.undo_refinement(Path(folder))


def compare(old: FilePath, new: FilePath, *, out: FilePath | None = None, trust_positions: bool = False) -> PropertyRow:
    """Write the changes from `old` to `new` into `out` (default: `new`/compare), and return the summary figures."""
    from pavescout.report.compare.comparison import compare_surveys
    from pavescout.report.compare.outputs import write_comparison
    from pavescout.report.page import get_survey_title
    from pavescout.storage.database import open_reader

    with open_reader(Path(old)) as old_survey, open_reader(Path(new)) as new_survey:
        comparison = compare_surveys(old_survey, new_survey, trust_positions)
        title = f"{get_survey_title(old_survey)} to {get_survey_title(new_survey)}"
        return write_comparison(comparison, title, Path(out) if out else Path(new, "compare"))


def pci(
    table: FilePath,
    *,
    standard: Standard | None = None,
    surface: Surface | None = None,
    units: Units = "metric",
    curves: FilePaths = None,
) -> InspectionScores:
    """Score the sample units in `table`, a CSV or Excel file of field inspections."""
    from pavescout.pci.curve_reader import read_curves
    from pavescout.pci.inspection_reader import InspectionDefaults, read_inspections
    from pavescout.pci.inspection_results import build_inspection_records, get_unit_size_warning, score_inspections
    from pavescout.settings import Settings

    pci_settings = Settings().apply_overrides({"pci": {"standard": standard, "surface": surface}}).pci
    charts, defaults = (
        read_curves(_require_paths(curves)),
        InspectionDefaults(pci_settings.standard, pci_settings.surface),
    )
    inspections = read_inspections(_require_path(table), lambda _: defaults, _is_us_units(units), charts)
    if not inspections:
        raise PavescoutError(f"{table} has no rows below its header. Add one for each distress.")
    sections, warning = score_inspections(inspections, charts), get_unit_size_warning(inspections)
    return InspectionScores(build_inspection_records(sections), sections, [warning] if warning else [])


def notes_on(outcome: ProcessingOutcome) -> list[str]:
    """Return one sentence for each group of excluded images, followed by the warnings of `outcome`."""
    notes = [
        f"Left out {format_names(names, _MAX_LISTED_NAMES)}: {reason}."
        for reason, names in outcome.summary.excluded_images
    ]
    return notes + outcome.summary.warnings


def _require_path(file_path: FilePath) -> Path:
    if not (path := Path(file_path)).exists():
        raise PavescoutError(f"{path} does not exist. Check the path.")
    return path


def _require_optional_path(file_path: FilePath | None) -> Path | None:
    return None if file_path is None else _require_path(file_path)


def _require_paths(file_paths: FilePaths) -> list[Path]:
    return list(map(_require_path, [file_paths] if isinstance(file_paths, str | PathLike) else file_paths or []))


def _resolve_optional_path(file_path: FilePath | None) -> str | None:
    return None if file_path is None else str(_require_path(file_path).resolve())


def _parse_date(date: datetime.date | str | None) -> datetime.date | None:
    try:
        return datetime.date.fromisoformat(date.strip()) if isinstance(date, str) else date
    except ValueError as error:
        raise PavescoutError(f"Invalid date={date!r}. Give it as YYYY-MM-DD.") from error


def _is_us_units(units: Units) -> bool:
    return _validate_choice("units", units, "metric", "us") == "us"


def _validate_choice[Choice: str](parameter_name: str, value: Choice, *choices: Choice) -> Choice:
    if value not in choices:
        raise PavescoutError(f"Invalid {parameter_name}={value!r}. Give {' or '.join(choices)}.")
    return value
