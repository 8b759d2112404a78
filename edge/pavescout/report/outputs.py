"""Write all the outputs of a survey."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from pavescout.atomic_write import write_file_atomically
from pavescout.flight.coverage import Coverage
from pavescout.flight.refly import write_refly_plans
from pavescout.flight.status.snapshot import StatusSnapshot
from pavescout.flight.status.writer import build_coverage_map, count_photos_by_status, write_status
from pavescout.flight.verdict import CoverageVerdict
from pavescout.pci.assessment import Assessment, assess_survey, load_scoring_rules
from pavescout.pose.image_layout import ImageLayout, load_image_layout
from pavescout.report import exports
from pavescout.report.distresses import build_distress_rows, encode_paver_xml
from pavescout.report.field_sheet import FIELD_SHEET_NAME, FIELD_SHEETS_PDF_NAME, build_field_sheet_rows
from pavescout.report.geojson import write_geojson
from pavescout.report.layers import (
    FindingIdRegistry,
    LayersByName,
    build_layers,
    build_rows_with_coordinates,
    build_slab_layer,
)
from pavescout.report.metadata import get_flight_date
from pavescout.report.mosaic import Mosaic
from pavescout.report.page import (
    TemplateContext,
    build_dynamic_context,
    build_page_maps,
    build_static_context,
    get_survey_title,
)
from pavescout.report.properties import build_branch_rows
from pavescout.report.summary import SurveySummary, summarise_survey
from pavescout.report.survey_verdict import evaluate_survey_coverage
from pavescout.report.survey_warnings import collect_survey_warnings
from pavescout.report.templates import render_template
from pavescout.report.work_quantities import build_work_rows
from pavescout.storage.output_files import MOSAIC_NAME, REPORT_NAMES, claim_outputs, delete_own_output, ensure_ledger
from pavescout.storage.records.findings import CRACK_KINDS
from pavescout.storage.survey import Survey


@dataclass(frozen=True)
class ProcessingOutcome:
    summary: SurveySummary
    report: Path
    has_usable_images: bool


def write_outputs(survey: Survey, is_daemon_running: bool = False) -> ProcessingOutcome:
    has_mosaic = survey.load_settings().report.mosaic
    ensure_ledger(survey.directory, has_mosaic)
    with claim_outputs(survey.directory, [*REPORT_NAMES, MOSAIC_NAME] if has_mosaic else REPORT_NAMES):
        return _write_claimed_outputs(survey, is_daemon_running)


def _write_claimed_outputs(survey: Survey, is_daemon_running: bool) -> ProcessingOutcome:
    layout, settings, finding_ids = load_image_layout(survey), survey.load_settings(), FindingIdRegistry()
    assessments, rules = assess_survey(survey, layout), load_scoring_rules(survey)
    assessment_layers = [(assessment, build_layers(assessment, finding_ids)) for assessment in assessments]
    export_layers = [
        (assessment, layers | {"slabs": build_slab_layer(assessment, rules.count_sealed)})
        for assessment, layers in assessment_layers
    ]
    write_geojson(survey.directory, layout, export_layers)

    inventories = [assessment.inventory for assessment in assessments]
    regions = [region for inventory in inventories if inventory.projection for region in inventory.regions]
    coverage_evaluation = evaluate_survey_coverage(survey, layout, regions)
    verdict = coverage_evaluation[0] if coverage_evaluation else None
    write_refly_plans(survey, verdict)
    summary = summarise_survey(layout, assessments, settings, rules)
    summary = replace(summary, warnings=[*collect_survey_warnings(survey, layout.images), *summary.warnings])
    client_summary = summary  # without the messages for the pilot
    if verdict:
        warnings = [*summary.warnings, *verdict.cautions]
        warnings += [] if verdict.text else [f"{verdict.message}."]
        summary = replace(summary, verdict=verdict.text, warnings=warnings)
    if not is_daemon_running:
        write_status(survey, build_final_status(survey, summary, coverage_evaluation))

    context = build_static_context(survey, layout, assessments, rules)
    context |= build_dynamic_context(summary, assessment_layers, settings.report)
    maps = build_page_maps(survey, export_layers, finding_ids)
    page = render_template("report/assets/report.html", **context, maps=maps)
    write_file_atomically(report_path := survey.directory / "report.html", page)
    _write_exports(survey, layout, export_layers, summary)
    with _claim_form(survey.directory, FIELD_SHEET_NAME) as path:
        if path:
            exports.write_csv(path, build_field_sheet_rows(assessments, settings.report.units == "us"))
    pdf_warnings = write_pdfs(survey, context | {"summary": client_summary}, export_layers)
    summary = replace(summary, warnings=[*summary.warnings, *pdf_warnings])
    is_off_site = bool(summary.done) and not any(inventory.regions for inventory in inventories)
    return ProcessingOutcome(summary, report_path, not is_off_site)


def _write_exports(
    survey: Survey,
    layout: ImageLayout,
    assessment_layers: list[tuple[Assessment, LayersByName]],
    summary: SurveySummary,
) -> None:
    export_directory = survey.directory / "exports"
    title, settings = get_survey_title(survey), survey.load_settings().report
    tables = {
        name: [row for _, layers in assessment_layers for row in build_rows_with_coordinates(layers[name])]
        for name in (assessment_layers[0][1] if assessment_layers else ())
    }
    tables["distresses"] = build_distress_rows(summary.sections)
    tables["branches"] = build_branch_rows(summary.network)
    tables["work"] = build_work_rows(assessment_layers, settings, by_section=True)
    for name, rows in tables.items():
        exports.write_csv(export_directory / f"{name}.csv", rows)
    survey_date = get_flight_date(layout.images) or date.today()
    paver_xml = encode_paver_xml(summary.sections, settings.site or title, survey_date)
    write_file_atomically(export_directory / "paver.xml", paver_xml)

    delete_own_output(survey.directory, MOSAIC_NAME)
    for assessment, layers in assessment_layers:
        if projection := assessment.inventory.projection:
            crs = exports.select_export_crs(projection, settings.crs)
            kml_layers = {name: layer for name, layer in layers.items() if name != "slabs"}
            geopackage_layers = layers if layers["slabs"].rows else kml_layers
            exports.write_geopackage(export_directory / "survey.gpkg", geopackage_layers, projection, crs)
            exports.write_kml(export_directory / "survey.kml", title, kml_layers, projection)
            if settings.mosaic and (regions := assessment.inventory.regions):
                from pavescout.report.geotiff import write_geotiff

                write_geotiff(survey.directory / MOSAIC_NAME, Mosaic(regions, survey.load_preview), projection, crs)


def write_pdfs(
    survey: Survey, context: TemplateContext, assessment_layers: list[tuple[Assessment, LayersByName]]
) -> list[str]:
    """Write report.pdf and the field sheets. Return warnings about them."""
    # The daemon imports this module, and must not load ReportLab.
    from pavescout.report.pdf import writer

    sources = [
        writer.create_map_source(assessment, layers, survey.load_preview, context["settings"])
        for assessment, layers in assessment_layers
    ]
    write_file_atomically(survey.directory / "report.pdf", writer.encode_report(context, sources))
    with _claim_form(survey.directory, FIELD_SHEETS_PDF_NAME) as path:
        if path and (field_sheets := writer.encode_field_sheets(context, sources)):
            write_file_atomically(path, field_sheets)
    return writer.list_font_warnings(context)


@contextmanager
def _claim_form(survey_directory: Path, name: str) -> Iterator[Path | None]:
    """Yield the path at which to write the blank form `name`, or None if the user has filled it in there."""
    delete_own_output(survey_directory, name)
    if (path := survey_directory / name).exists():
        yield None
        return
    with claim_outputs(survey_directory, [name]):
        yield path


def build_final_status(
    survey: Survey, summary: SurveySummary, coverage_evaluation: tuple[CoverageVerdict, Coverage] | None
) -> StatusSnapshot:
    status = StatusSnapshot(running=False, disk_free_gb=round(shutil.disk_usage(survey.directory).free / 1e9, 2))
    status.done, status.waiting, status.left_out = count_photos_by_status(survey)
    status.open_m, status.sealed_m = (round(summary.totals.get_length_m(kind), 1) for kind in CRACK_KINDS)
    if coverage_evaluation:
        verdict, coverage = coverage_evaluation
        status.verdict, status.coverage_percent = verdict.text, verdict.coverage_percent
        status.warnings = [] if verdict.text else [verdict.message]
        status.flying = not verdict.state.has_landed
        status.map = build_coverage_map(coverage, verdict.gaps)
    return status
