"""Assembles report.pdf and the field sheets."""

from collections.abc import Callable, Iterator, Sequence

from reportlab.platypus import Flowable

from pavescout.pci.assessment import Assessment
from pavescout.report.layers import LayersByName
from pavescout.report.mosaic import Mosaic
from pavescout.report.page import TemplateContext
from pavescout.report.pdf import summary_pages
from pavescout.report.pdf.content import MapSource
from pavescout.report.pdf.document import encode_document
from pavescout.report.pdf.field_sheets import generate_field_sheets
from pavescout.report.pdf.imagery import MapImagery
from pavescout.report.pdf.legend import DISTRESS_STYLES, RATING_STYLES, Legend
from pavescout.report.pdf.plans import create_key_plan, generate_strip_maps
from pavescout.report.pdf.typography import create_paragraph, register_fonts
from pavescout.report.pdf.unit_sheets import create_unit_schedule, generate_unit_sheets
from pavescout.report.pdf.unit_system import UnitSystem
from pavescout.settings import ReportSettings
from pavescout.storage.records.analysis import AnalysisTask
from pavescout.text import format_names, normalise_text

_STRIP_MAP_NOTE = "Each unit shows its name and PCI. ≤ means at most. Coordinates are WGS 84 latitude and longitude."
_UNIT_SHEET_NOTE = (
    "Each sheet shows the unit's imagery and distresses, and its position on its branch in red. The deduct charts are "
    "in feet, so densities are calculated in feet. The highest corrected deduct governs."
)


def create_map_source(
    assessment: Assessment,
    layers: LayersByName,
    load_preview: Callable[[AnalysisTask], bytes],
    settings: ReportSettings,
) -> MapSource:
    imagery = MapImagery(Mosaic(assessment.inventory.regions, load_preview))
    return MapSource(assessment, layers, imagery, UnitSystem(settings.units == "us"))


def encode_report(context: TemplateContext, sources: Sequence[MapSource]) -> bytes:
    """Return report.pdf. `context` is that of the report page, so that both show the same values."""
    return _encode_flowables(list(_generate_report(context, sources)), context, "Pavement condition report")


def encode_field_sheets(context: TemplateContext, sources: Sequence[MapSource]) -> bytes | None:
    """Return a page for each unit to walk, or None if there is none."""
    units = [unit for source in sources for branch in source.branches for unit in branch.units if unit.is_pending]
    return _encode_flowables(list(generate_field_sheets(units)), context, "Field sheets") if units else None


def list_font_warnings(context: TemplateContext) -> list[str]:
    settings, sections = context["settings"], context["summary"].sections
    names = [settings.site or context["title"], settings.client, settings.inspector]
    names += [name for section in sections for name in (section.pavement.section.name, section.branch)]
    characters = register_fonts()
    if unprintable_names := [name for name in dict.fromkeys(names) if not characters >= set(normalise_text(name))]:
        return [
            f"The PDF's font lacks characters of {format_names(unprintable_names)}. "
            "Write these names in the Latin, Greek, Cyrillic, Armenian or Georgian alphabet."
        ]
    return []


def _generate_report(context: TemplateContext, sources: Sequence[MapSource]) -> Iterator[Flowable]:
    unit_system = UnitSystem(context["settings"].units == "us")
    located_sources = [source for source in sources if source.projection and source.branches]
    yield from summary_pages.generate_summary(context, unit_system)
    for source in located_sources:
        yield from create_key_plan(source)
    yield from summary_pages.generate_section_tables(context["summary"], unit_system)
    yield from summary_pages.generate_work_table(context, unit_system)
    yield from summary_pages.generate_basis(context, unit_system)
    introduction = [create_paragraph("Strip maps", "chapter"), create_paragraph(_STRIP_MAP_NOTE), Legend(RATING_STYLES)]
    for branch in (branch for source in located_sources for branch in source.branches):
        yield from generate_strip_maps(branch, introduction)
        introduction = []
    if branches := [branch for source in sources for branch in source.branches]:
        yield create_paragraph("Sample units", "chapter")
        yield create_unit_schedule(branches)
        introduction = [create_paragraph("Unit sheets", "chapter"), create_paragraph(_UNIT_SHEET_NOTE)]
        yield from generate_unit_sheets(branches, [*introduction, Legend(DISTRESS_STYLES)])
    yield summary_pages.create_signature_block(context)


def _encode_flowables(flowables: list[Flowable], context: TemplateContext, title: str) -> bytes:
    settings = context["settings"]
    header = f"{settings.site or context['title']}: {title.lower()}"
    header += f", surveyed {context['flight_date']}" if context["flight_date"] else ""
    footer = f"pavescout {context['version']}"
    return encode_document(flowables, header, footer, settings.inspector, is_letter=settings.units == "us")
