"""The choice of units to walk, the correction of a section by them, and the outputs that depend on both."""

import csv
from dataclasses import replace
from datetime import date
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely

from benchmarks.walked_sample import load_runways, measure_sample_errors
from pavescout.cracks.axis import make_constant_axis_field
from pavescout.cracks.types import Crack, DistressArea
from pavescout.geometry.polygons import EMPTY_POLYGON
from pavescout.inventory.build import Inventory, SampleUnit, SectionInventory
from pavescout.inventory.slabs.grid import Slab
from pavescout.pci.assessment import Assessment, ScoringRules, compute_persistent_outline, score_section
from pavescout.pci.charts import load_default_charts
from pavescout.pci.inspection_reader import InspectionDefaults, read_inspections
from pavescout.pci.network import SectionGroup
from pavescout.pci.sampling import select_units_to_walk
from pavescout.report.distresses import build_distress_rows, encode_paver_xml
from pavescout.report.exports import write_csv
from pavescout.report.field_sheet import build_field_sheet_rows
from pavescout.report.layers import FindingIdRegistry, build_layers, build_slab_layer
from pavescout.report.properties import build_branch_rows, build_section_row
from pavescout.report.totals import sum_unit_totals
from pavescout.report.wording import describe_condition
from pavescout.report.work_policy import get_repair, list_policy_warnings
from pavescout.report.work_quantities import build_work_rows
from pavescout.settings import ReportSettings, read_settings
from pavescout.storage.records.pci import Distress, Inspection
from pavescout.storage.records.site import Section

CRACKING = "longitudinal_transverse_cracking"
RAVELING = Distress("raveling", "medium", 90)


def make_pavement(unit_count=10, name="A", cracks=(), areas=(), is_imaged=True, **attributes):
    """Return a section of 30 x 15 m units."""
    outlines = [shapely.box(30 * index, 0, 30 * index + 30, 15) for index in range(unit_count)]
    units = [
        SampleUnit(f"{name}-{index}", outline, *[outline if is_imaged else EMPTY_POLYGON] * 2)
        for index, outline in enumerate(outlines)
    ]
    section = Section(name, shapely.union_all(outlines), **attributes)
    return SectionInventory(section, "D5340", "asphalt", units, list(cracks), list(areas), make_constant_axis_field(90))


def make_crack(length_m, y_m=5, kind="open", **attributes):
    points = np.array([[0.0, y_m], [length_m, y_m]])
    return Crack(kind, "longitudinal", points, width_range_m=(0.008, 0.009), **attributes)


def score_walk(pavement, distresses_by_index, additional_indices=()):
    inspections = [
        Inspection(
            pavement.units[index].name,
            "D5340",
            "asphalt",
            450,
            distresses,
            is_additional=index in additional_indices,
            outline_wkt=compute_persistent_outline(pavement.units[index], None).wkt,
        )
        for index, distresses in distresses_by_index.items()
    ]
    return score_section(pavement, ScoringRules(inspections=inspections))


def make_assessment(section):
    return Assessment(Inventory(None, {}, [], [section.pavement], []), {}, [section])


def compute_work(section, settings):
    assessment = make_assessment(section)
    rows = build_work_rows([(assessment, build_layers(assessment, FindingIdRegistry()))], settings)
    return {(row["distress"], row["severity"], row["source"]): (row["quantity"], row["cost"]) for row in rows}


def test_quarter_sample_gives_the_published_runway_pci(real_data_directory):
    runways = load_runways(real_data_directory / "pci").values()
    errors = measure_sample_errors(runways, walked_fraction=0.25, draw_count=1000, seed=7)
    assert abs(errors.bias) < 1
    assert errors.mean_error < 2.2
    assert errors.coverage >= 0.9


def test_random_units_correct_the_unwalked_ones():
    pavement = make_pavement(cracks=[make_crack(150)])
    before, after = score_walk(pavement, {}), score_walk(pavement, {0: [RAVELING], 9: [RAVELING]})
    missed_points = np.mean([before.units[index].estimate.pci - after.units[index].estimate.pci for index in (0, 9)])
    assert missed_points > 10
    assert after.condition.pci == pytest.approx(before.condition.pci - missed_points)
    assert describe_condition(before.condition) == f"PCI at most {before.condition.pci:.0f}, Good at best"
    assert "95 % interval" in describe_condition(after.condition)
    row = build_section_row(after)
    assert row["pci_low"] < row["pci"] < row["pci_high"]
    assert [row["pci_is_upper_bound"], after.units[1].condition.is_upper_bound] == [False, True]
    assert score_walk(pavement, {index: [RAVELING] for index in range(10)}).condition.margin == 0


def test_additional_unit_represents_only_itself():
    section = score_walk(make_pavement(), {3: [RAVELING]}, additional_indices=[3])
    assert section.condition.pci == pytest.approx(90 + section.units[3].estimate.pci / 10)
    assert section.condition.is_upper_bound
    unimaged = make_pavement(is_imaged=False)
    assert "only additional" in score_walk(unimaged, {3: [RAVELING]}, additional_indices=[3]).reason
    assert score_walk(unimaged, {3: [RAVELING], 4: []}, [3]).condition.pci == pytest.approx(section.condition.pci)


def test_walked_distress_replaces_every_severity_of_the_imagery():
    pavement = make_pavement(1, cracks=[make_crack(30), make_crack(20, 8, "sealed")])
    walked = Distress(CRACKING, "high", 3)
    (unit,) = score_walk(pavement, {0: [walked]}).units
    assert [entry.distress for entry in unit.estimate.calculation.recorded] == [walked]
    assert score_walk(pavement, {0: [Distress(CRACKING, "low", 0)]}).condition.pci == 100


@pytest.mark.parametrize(("unit_count", "expected_count"), [(1, 1), (10, 7), (23, 10), (150, 15)])
def test_sample_has_the_standard_size_and_survives_a_partial_walk(unit_count, expected_count):
    pavement = make_pavement(unit_count)
    indices = [pavement.units.index(score.unit) for score in score_walk(pavement, {}).units_to_walk]
    assert len(indices) == expected_count
    assert max(np.diff(indices), default=0) <= unit_count / expected_count + 1
    remaining = score_walk(pavement, {index: [] for index in indices[::2]}).units_to_walk
    assert [pavement.units.index(score.unit) for score in remaining] == indices[1::2]


def test_every_unit_is_equally_likely_to_be_chosen():
    indices = [index for seed in range(3000) for index in select_units_to_walk(str(seed), 23, "asphalt", 10, ())]
    assert np.bincount(indices) / 3000 == pytest.approx([10 / 23] * 23, abs=0.035)


@pytest.mark.parametrize("uses_us_units", [False, True])
def test_field_sheet_returns_only_the_filled_in_units(tmp_path, uses_us_units):
    section = score_walk(make_pavement(), {0: [RAVELING], 1: []})
    rows = build_field_sheet_rows([make_assessment(section)], uses_us_units)
    rows[-1] |= {"distress": "rutting", "severity": "H", "quantity": 10}
    write_csv(path := tmp_path / "sheet.csv", rows)
    first, clean, added = read_inspections(path, lambda _: InspectionDefaults("D5340", "asphalt", 450), False, None)
    assert (first.size, first.distresses[0].quantity) == pytest.approx((450, 90), abs=0.01)
    assert (clean.distresses, added.unit) == ([], rows[-1]["unit"])
    assert added.distresses[0].quantity == pytest.approx(0.929 if uses_us_units else 10, abs=0.001)


def test_exported_unit_counts_as_walked_only_if_edited(tmp_path):
    section = score_walk(make_pavement(3, cracks=[make_crack(60)]), {})
    imagery = {
        score.unit.name: [entry.distress for entry in score.estimate.calculation.recorded] for score in section.units
    }
    rows = build_distress_rows([section])
    rows[1]["quantity"] = 12
    write_csv(path := tmp_path / "export.csv", rows)
    (edited,) = read_inspections(path, lambda name: InspectionDefaults(None, None, 450, imagery[name]), False, None)
    assert (edited.unit, edited.distresses) == ("A-1", [Distress(CRACKING, "medium", 12)])


def test_branches_are_weighted_by_section_area(tmp_path):
    sections = [
        score_walk(make_pavement(1, "A", branch="RW 06", use="runway"), {0: [RAVELING]}),
        score_walk(make_pavement(3, "B", branch="rw 06"), {}),
        score_walk(make_pavement(4, "C", paver_id="N::TW::1"), {0: []}, additional_indices=[0]),
        score_walk(make_pavement(2, "D", is_imaged=False), {}),
    ]
    deduct = 100 - sections[0].condition.pci
    write_csv(path := tmp_path / "branches.csv", build_branch_rows(SectionGroup("Network", sections)))
    runway, taxiway, unrated, network = csv.DictReader(path.read_text("utf-8-sig").splitlines())
    assert [runway["branch"], runway["use"], taxiway["branch"]] == ["RW 06", "runway", "TW"]
    assert [float(runway["pci"]), float(network["pci"])] == pytest.approx(
        [100 - deduct / 4, 100 - deduct / 8], abs=0.06
    )
    assert (unrated["pci"], unrated["reason"]) == ("", "not in any usable image")

    elements = ElementTree.fromstring(encode_paver_xml(sections, "Field", date(2026, 1, 1))).findall("*/*")
    assert elements[0].get("PID") == "Field::RW 06::A"
    assert [element.get("noDistresses") for element in elements] == ["false"] * 4 + ["true"] + ["false"] * 3
    assert [element.get("inspectedType") for element in elements[3:5]] == ["R", "A"]


def test_work_includes_drawn_walked_and_estimated_distresses():
    cracks = [make_crack(100), make_crack(10, 8, "sealed"), make_crack(5, 11, pattern="block")]
    areas = [
        DistressArea("block", shapely.box(0, 10, 5, 12), ("low",)),
        DistressArea("rutting", shapely.box(40, 0, 42, 2), ("high",)),
    ]
    section = score_walk(make_pavement(4, cracks=cracks, areas=areas), {0: [RAVELING]})
    assert sum_unit_totals(section.units).get_length_m("open") == pytest.approx(100)
    assert compute_work(section, ReportSettings()) == {
        (CRACKING, "medium", "imagery"): (100, 600),
        ("block_cracking", "low", "imagery"): (10, 40),
        ("rutting", "high", "imagery"): (4, 480),
        ("raveling", "medium", "walk"): (90, 3150),
        ("raveling", "medium", "estimate"): (270, 9450),
    }


def test_policy_overrides_the_defaults(tmp_path):
    (path := tmp_path / "settings.toml").write_text(
        "[report]\ncurrency = 'EUR'\nseal_cost_per_m = 2\npolicy = [\n"
        "{distress = 'Raveling', severity = 'M', cost = 7}, {distress = '52', work = 'Mill', cost = 1},\n"
        "{distress = 'rust'}]"
    )
    settings, charts = read_settings(path).report, load_default_charts()["D5340"]["asphalt"]
    distresses = [("raveling", "medium"), ("raveling", "low"), (CRACKING, "high"), ("rutting", "high")]
    repairs = [get_repair(name, severity, "asphalt", charts, settings) for name, severity in distresses]
    assert repairs == [("Mill", 7), ("Mill", 1), ("Seal", 2), ("Repair", None)]  # no dollar rate is shown as euros
    (warning,) = list_policy_warnings(settings, {})
    assert "'rust'" in warning


def test_default_policy_prices_every_distress():
    for surfaces in load_default_charts().values():
        for surface, charts in surfaces.items():
            for name, chart in charts.distresses.items():
                for severity in chart.curves:
                    assert get_repair(name, severity, surface, charts, ReportSettings()).rate is not None, name


def test_concrete_is_scored_and_priced_by_slab():
    pavement = replace(make_pavement(1, cracks=[make_crack(10, 2.5)]), surface="concrete")
    assert "no slab grid" in score_walk(pavement, {}).reason
    slabs = tuple(Slab(f"{x},{y}", shapely.box(x, y, x + 5, y + 5)) for x in range(0, 30, 5) for y in (0, 5, 10))
    section = score_walk(replace(pavement, units=[replace(pavement.units[0], slabs=slabs)]), {})
    calculation = section.units[0].estimate.calculation
    (entry,) = calculation.recorded
    assert (calculation.size, entry.distress.name, entry.distress.quantity) == (18, "linear_cracking", 2)
    assert [quantity for quantity, _ in compute_work(section, ReportSettings()).values()] == [2]
    assert sum(bool(row["distresses"]) for row in build_slab_layer(make_assessment(section), True).rows) == 2


def test_small_unit_is_not_described_as_partly_assessed():
    outline = shapely.box(0, 0, 2, 2)
    pavement = replace(make_pavement(1), units=[SampleUnit("A-1", outline, outline, outline)])
    assert score_walk(pavement, {}).reason == "too small: it has 4 m², and a PCI needs 10 m²"
