"""Builds the template context of report.html, a single file that works offline."""

from importlib.metadata import version
from typing import Any

from pavescout.pci.assessment import Assessment, ScoringRules
from pavescout.pci.network import group_into_branches
from pavescout.pose.image_layout import ImageLayout
from pavescout.report import metadata
from pavescout.report.layers import FindingIdRegistry, LayersByName
from pavescout.report.mosaic import Mosaic
from pavescout.report.page_data import build_imagery_data, build_map_data
from pavescout.report.properties import build_branch_rows, build_pci_properties
from pavescout.report.summary import SurveySummary
from pavescout.report.wording import UPPER_BOUND_NOTE, build_pci_wording
from pavescout.report.work_policy import get_currency
from pavescout.report.work_quantities import build_work_rows
from pavescout.settings import ReportSettings
from pavescout.storage.survey import Survey

TemplateContext = dict[str, Any]


def get_survey_title(survey: Survey) -> str:
    return "".join(filter(str.isprintable, survey.directory.resolve().name))


def build_page_maps(
    survey: Survey, assessment_layers: list[tuple[Assessment, LayersByName]], finding_ids: FindingIdRegistry
) -> list[TemplateContext]:
    maps = []
    for assessment, layers in assessment_layers:
        if regions := assessment.inventory.regions:
            findings = [layers[name] for name in ("cracks", "areas", "markings")]
            imagery = build_imagery_data(Mosaic(regions, survey.load_preview), findings)
            maps.append(build_map_data(assessment, layers, finding_ids, imagery))
    return maps


def build_static_context(
    survey: Survey, layout: ImageLayout, assessments: list[Assessment], rules: ScoringRules
) -> TemplateContext:
    """Return the template values that corrections do not affect."""
    inventories = [assessment.inventory for assessment in assessments]
    refinement = survey.alignment.load_refinement()
    return {
        "title": get_survey_title(survey),
        "flight_date": metadata.get_flight_date(layout.images),
        "flights": len(survey.load_flights()),
        "gsd_mm": metadata.compute_median_gsd_mm(inventories),
        "not_assessed": metadata.list_unassessed_distresses(inventories),
        "accuracy": metadata.describe_position_accuracy(layout, refinement),
        "unregistered": metadata.group_unregistered_photos(layout, refinement),
        "models": survey.load_model_manifests(),
        "wear_methods": sorted({config.wear.method for config in survey.load_analysis_configs()}),
        "method_notes": metadata.describe_method(inventories, rules),
        "version": version("pavescout"),
    }


def build_dynamic_context(
    summary: SurveySummary, assessment_layers: list[tuple[Assessment, LayersByName]], settings: ReportSettings
) -> TemplateContext:
    """Return the template values of the headline figures and work quantities, which corrections affect."""
    sections = [section for assessment, _ in assessment_layers for section in assessment.sections]
    units = [unit for section in sections for unit in section.units]
    return {
        "summary": summary,
        "overall": build_pci_properties(summary.network.condition) | build_pci_wording(summary.network.condition),
        "branches": [
            row | build_pci_wording(group.condition)
            for row, group in zip(
                build_branch_rows(summary.network), [*group_into_branches(sections), summary.network], strict=True
            )
        ],
        "upper_bound_note": UPPER_BOUND_NOTE,
        "units": units,
        "standards": sorted({section.pavement.standard for section in sections}),
        "markings": [row for _, layers in assessment_layers for row in layers["markings"].rows],
        "work": build_work_rows(assessment_layers, settings),
        "currency": get_currency(settings),
        "settings": settings,
        "reviewed": sum(len(assessment.decisions) for assessment, _ in assessment_layers),
    }
