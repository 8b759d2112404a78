"""report.pdf and the field sheets, read back as text."""

import re
import shutil
from dataclasses import replace
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pypdfium2
import pytest
import shapely
from shapely.affinity import rotate

from pavescout.cracks.axis import make_constant_axis_field
from pavescout.cracks.types import Crack
from pavescout.geometry.projection import LocalProjection
from pavescout.inventory.build import Inventory, SectionInventory, make_sample_units
from pavescout.inventory.slabs.grid import Slab
from pavescout.pci.assessment import ScoringRules, assess_inventory, compute_persistent_outline
from pavescout.report import metadata
from pavescout.report.field_sheet import FIELD_SHEETS_PDF_NAME
from pavescout.report.layers import FindingIdRegistry, build_layers, build_slab_layer
from pavescout.report.outputs import write_outputs
from pavescout.report.page import build_dynamic_context
from pavescout.report.pdf import writer
from pavescout.report.pdf.baseline import fit_baseline
from pavescout.report.pdf.unit_system import UnitSystem
from pavescout.report.summary import summarise_survey
from pavescout.settings import ReportSettings, Settings
from pavescout.storage.database import DATABASE_FILENAME, open_writer
from pavescout.storage.records.pci import Distress, Inspection
from pavescout.storage.records.site import Section

PROJECTION = LocalProjection(8.55, 47.46)


def read_pages(pdf):
    return [" ".join(page.get_textpage().get_text_range().split()) for page in pypdfium2.PdfDocument(pdf)]


def make_pavement(name, unit_count, y_m=0, imaged_count=None, surface="asphalt", branch=None):
    """Return a row of 30 x 15 m units that runs east, with a crack of 10 m in the first."""
    layout = []
    for x_m in range(0, 30 * unit_count, 30):
        slabs = tuple(
            Slab(f"{name}-R{row + 1}C{column + 1}", shapely.box(x, y, x + 5, y + 5))
            for row, column in np.ndindex(3, 6)
            for x, y in [(x_m + 5 * column, y_m + 5 * row)]
            if surface == "concrete"
        )
        layout.append((shapely.box(x_m, y_m, x_m + 30, y_m + 15), slabs))
    imaged = shapely.box(0, y_m, 30 * (imaged_count or unit_count), y_m + 15)
    section = Section(name, shapely.box(0, y_m, 30 * unit_count, y_m + 15), "D5340", surface, branch=branch)
    crack = Crack("open", "longitudinal", np.array([[0, y_m + 2.5], [10, y_m + 2.5]]), width_range_m=(0.008, 0.009))
    units = make_sample_units(name, layout, imaged, imaged)
    return SectionInventory(section, "D5340", surface, units, [crack], [], make_constant_axis_field(90))


def build_inputs(pavements, projection=PROJECTION, inspections=(), **report_settings):
    """Return the writer's arguments for a survey of `pavements` that has no imagery."""
    settings, rules = Settings(report=ReportSettings(**report_settings)), ScoringRules(inspections=list(inspections))
    inventory = Inventory(projection, {}, [], pavements, [])
    assessment = assess_inventory(inventory, [], rules)
    layers = build_layers(assessment, FindingIdRegistry()) | {"slabs": build_slab_layer(assessment, True)}
    summary = summarise_survey(SimpleNamespace(images=[], site_sections=[]), [assessment], settings, rules)
    context = build_dynamic_context(summary, [(assessment, layers)], settings.report) | {
        "title": "survey",
        "flight_date": date(2027, 1, 5),
        "gsd_mm": 5.0,
        "not_assessed": metadata.list_unassessed_distresses([inventory]),
        "method_notes": metadata.describe_method([inventory], rules),
        "accuracy": [],
        "version": "1",
    }
    return context, [writer.create_map_source(assessment, layers, None, settings.report)]


def read_report(*arguments, **keywords):
    return " ".join(read_pages(writer.encode_report(*build_inputs(*arguments, **keywords))))


def test_survey_pdf_matches_the_page_and_keeps_a_filled_in_field_sheet(tmp_path):
    shutil.copy(Path(__file__).parents[2] / "surveys/format-1" / DATABASE_FILENAME, tmp_path)
    (sheets_path := tmp_path / FIELD_SHEETS_PDF_NAME).parent.mkdir()
    with open_writer(tmp_path) as survey:
        sheets_path.write_bytes(b"filled in")
        summary = write_outputs(survey).summary
        model_hashes = [manifest.sha256[:12] for manifest in survey.load_model_manifests()]
    text, page = " ".join(read_pages(tmp_path / "report.pdf")), (tmp_path / "report.html").read_text()
    for kind in ("open", "sealed"):
        total = re.search(f'id="{kind}-total">(.*?)<', page)[1]
        assert f"{kind.capitalize()} linear cracks {total} (" in text
    assert re.search(r'id="cost">(.*?)<', page)[1] in text
    assert model_hashes
    assert not any(word in text for word in (*model_hashes, summary.verdict or "NO-GO", "--standard"))
    assert sheets_path.read_bytes() == b"filled in"


def test_runway_has_strip_maps_stations_page_numbers_and_repeated_headings():
    inputs = build_inputs([make_pavement("R", 80, imaged_count=2)])
    pages = read_pages(writer.encode_report(*inputs))
    assert all(f"Page {number} of {len(pages)}" in page for number, page in enumerate(pages, 1))
    strip_maps, _, remainder = " ".join(pages).partition("Strip maps")[2].partition("Sample units")
    assert all(f"R-{number:02d}" in strip_maps for number in range(1, 81))
    assert all(label in strip_maps for label in ("bearing of 090°", "0+000", "1+200", "2+400", "≤ 100"))
    assert "R-41 1+200 to 1+230 7.5 m L to 7.5 m R" in remainder
    schedule_pages = [page for page in pages if re.search(r"R-\d\d \d\+\d+ to", page)]
    assert len(schedule_pages) > 1
    assert all("Unit Stations Offsets" in page for page in schedule_pages)
    assert "R-02: PCI at most 100" in remainder
    assert "Corner D 47.460000, 8.550000" in remainder
    assert pages[-1].endswith("Checked by")


def test_field_sheets_cover_the_units_to_walk():
    context, sources = build_inputs([make_pavement("R", 4)], units="us")
    names = [score.unit.name for score in context["summary"].sections[0].units_to_walk]
    pages = read_pages(writer.encode_field_sheets(context, sources))
    assert names
    for name, page in zip(names, pages, strict=True):
        assert all(text in page for text in (f"{name}: field sheet", "Corner A", "Raveling (ft²)", "--units us"))


def test_walked_section_is_not_an_upper_bound_and_needs_no_field_sheet():
    pavement = make_pavement("R", 1)
    outline_wkt = compute_persistent_outline(pavement.units[0], PROJECTION).wkt
    walk = Inspection("R-01", "D5340", "asphalt", 450, [Distress("raveling", "medium", 90)], outline_wkt=outline_wkt)
    inputs = build_inputs([pavement], inspections=[walk])
    text = " ".join(read_pages(writer.encode_report(*inputs)))
    assert not re.search(r"at most \d", text)
    assert "Raveling medium walk 90.0 m² 20.00 %" in text
    assert writer.encode_field_sheets(*inputs) is None


def test_us_report_has_no_metric_quantity():
    pavements = [make_pavement("R", 1), make_pavement("T", 1, y_m=20, imaged_count=0.1)]
    text = read_report(pavements, units="us")
    assert "Open linear cracks 65.6 ft" in text
    assert "0+00 to 0+98" in text
    assert "only 484 ft² of its 4,844 ft²" in text
    assert not re.search(r"\d (m|m²|m2|mm|cm)\b", text)


def test_concrete_sheet_lists_its_slabs():
    text = read_report([make_pavement("Apron", 1, surface="concrete")])
    assert all(part in text for part in ("450 m², 18 slabs", "R3C6", "R1C2: linear cracking", "D5340 (concrete)"))


def test_user_text_is_printed_literally():
    names = {"site": "Łódź <b>&amp; <img src='x'/>", "client": "Аэропорт Пулково", "inspector": "Çağrı Şahin"}  # noqa: RUF001
    long_name = "<para>Drogą kołowania " * 5 + "A"
    pavements = [make_pavement(long_name, 1, branch="B"), make_pavement("x" * 3000, 1, y_m=15, branch="B")]
    context, sources = build_inputs(pavements, **names)
    text = " ".join(read_pages(writer.encode_report(context, sources)))
    assert all(name in text for name in (*names.values(), f"S1 is {long_name}", "S2-01"))
    assert writer.list_font_warnings(context) == []
    assert "東京" in writer.list_font_warnings(build_inputs([], site="東京")[0])[0]


def test_survey_without_position_or_pavement_has_a_report():
    text = read_report([make_pavement("photo", 1)], projection=None)
    assert "photo-01: PCI at most" in text
    assert not any(word in text for word in ("Key plan", "North", "Corner"))
    assert "no pavement was recognised" in read_report([])
    pavement = make_pavement("R", 2)
    excluded_unit = replace(
        pavement.units[1], **dict.fromkeys(("outline", "assessed_region", "scorable_region"), shapely.Polygon())
    )
    assert "R-02" not in read_report([replace(pavement, units=[pavement.units[0], excluded_unit])])


@pytest.mark.parametrize("bearing_deg", np.random.default_rng(0).uniform(0, 360, 5).round().tolist())
def test_baseline_runs_from_the_first_unit_along_the_centreline(bearing_deg):
    boxes = [shapely.box(x, y, x + 20, y + 20) for x in range(0, 200, 20) for y in (0, -20)]
    outlines = np.array([rotate(box, 90 - bearing_deg, origin=(0, 0)) for box in boxes])
    baseline = fit_baseline(outlines)
    assert baseline.bearing_deg == pytest.approx(bearing_deg)
    assert baseline.compute_bounds(outlines[2]) == pytest.approx(np.array([[20, 0], [40, 20]]), abs=1e-6)


def test_bent_branch_has_no_stations():
    assert not fit_baseline(np.array([shapely.box(0, 0, 100, 7), shapely.box(93, 7, 100, 100)])).has_stations


def test_station_rounding_carries():
    assert [UnitSystem(is_us).format_station(999.7) for is_us in (False, True)] == ["1+000", "32+80"]
