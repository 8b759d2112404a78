"""Deduct curves, distress names and the PCI calculation."""

import csv
from itertools import product

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from pavescout.cracks.types import Crack, DistressArea
from pavescout.pci.calculation import calculate_pci
from pavescout.pci.charts import compute_deduct, get_chart_set
from pavescout.pci.imagery import estimate_unit_pci
from pavescout.pci.vocabulary import parse_distress
from pavescout.storage.records.pci import Distress

LINEAR_CRACKING = "longitudinal_transverse_cracking"
CHART_SETS = [get_chart_set(*pair) for pair in product(("D5340", "D6433"), ("asphalt", "concrete"))]


def test_road_curves_agree_with_an_independent_digitisation(real_data_directory):
    severities = {"L": "low", "M": "medium", "H": "high", "N": "none"}
    with (real_data_directory / "pci" / "crosscheck_deduct_curves.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["standard"] == "D6433"]
    errors = [
        compute_deduct(
            get_chart_set("D6433", row["surface"]).distresses[row["distress"]],
            severities[row["severity"]],
            float(row["density_percent"]),
        )
        - float(row["deduct"])
        for row in rows
    ]
    assert len(errors) > 900
    assert np.abs(errors).mean() < 0.7


def test_only_allowable_number_of_deducts_is_counted():
    names = ("alligator_cracking", "rutting", "depression", "swell", "patching")
    calculation = calculate_pci([Distress(name, "high", 90) for name in names], 450, CHART_SETS[0])
    deducts = sorted((entry.deduct for entry in calculation.counted), reverse=True)
    assert calculation.allowable_deducts == pytest.approx(1 + 9 / 95 * (100 - deducts[0]))
    assert 2 < calculation.allowable_deducts < 3
    assert calculation.steps[0].deducts == pytest.approx(
        [*deducts[:2], deducts[2] * (calculation.allowable_deducts - 2)]
    )
    assert calculation.steps[-1].deducts == [deducts[0], 5, 5]


@given(st.data())
def test_pci_is_independent_of_row_order_and_splitting(data):
    charts = data.draw(st.sampled_from(CHART_SETS))
    kinds = [(name, severity) for name, chart in charts.distresses.items() for severity in chart.curves]
    rows = data.draw(st.lists(st.tuples(st.sampled_from(kinds), st.integers(0, 8)), max_size=14))
    distresses = [Distress(*kind, quantity) for kind, quantity in rows]
    halves = [Distress(*kind, quantity / 2) for kind, quantity in reversed(rows * 2)]
    pci = calculate_pci(distresses, 120, charts).pci
    assert 0 <= pci <= 100
    assert calculate_pci(halves, 120, charts).pci == pytest.approx(pci)


def test_every_distress_is_parsed_by_name_and_code_and_scored():
    for charts in CHART_SETS:
        for name, chart in charts.distresses.items():
            for text in (name.upper(), str(chart.code), f"{chart.code} - {name.replace('_', ' ')}"):
                assert parse_distress(text, charts) == name
    charts = CHART_SETS[0]
    distresses = [Distress(name, severity, 1) for name, chart in charts.distresses.items() for severity in chart.curves]
    assert 0 < calculate_pci(distresses, 450, charts).pci < 50


@pytest.mark.parametrize(
    ("charts", "codes"),
    [
        (
            CHART_SETS[0],
            {
                "Joint-Reflection Cracking from PCC (Longitudinal and Transverse)": 47,
                "Longitudinal and Transverse Cracking (Non-PCC Joint Reflective)": 48,
                "48.0": 48,
                "Long. & Trans. Cr": 48,
                "Patching and Utility Cut Patch": 50,
                "POLISHED AG": 51,
                "Weathering (Surface Wear)": 57,
                "AlligatorCracking": 41,
                "41 rutting": None,
                "cracking": None,
            },
        ),
        (
            CHART_SETS[1],
            {
                "JT SEAL DMG": 65,
                "Patching, Small (less than 5 ft²)": 66,
                "Shattered Slab/Intersecting Cracks": 72,
                "Spalling (Transverse and Longitudinal Joints)": 74,
                "Alkali Silica Reaction (ASR)": 76,
                "Spalling": None,
                "Patching": None,
            },
        ),
        (CHART_SETS[2], {"Sags": 4, "LANE SH DROP": 9, "PATCH/UT CUT": 11, "Weathering": 20}),
    ],
)
def test_astm_and_paver_distress_names_are_parsed(charts, codes):
    names = {chart.code: name for name, chart in charts.distresses.items()}
    assert {text: parse_distress(text, charts) for text in codes} == {
        text: names.get(code) for text, code in codes.items()
    }


def test_imagery_pci_has_range_only_when_severity_is_unresolved():
    def make_crack(kind, **fields):
        return Crack(kind, "longitudinal", np.array([[0, 0], [54.0, 0]]), **fields)

    def compute_expected_pci(name, severity, quantity):
        return calculate_pci([Distress(name, severity, quantity)], 400, CHART_SETS[0]).pci

    low, medium = (compute_expected_pci(LINEAR_CRACKING, severity, 54) for severity in ("low", "medium"))
    sealed = estimate_unit_pci([make_crack("sealed")], [], 400, "D5340")
    assert sealed.low == sealed.pci == sealed.high == low == pytest.approx(87, abs=1)
    unresolved = estimate_unit_pci([make_crack("open", width_range_m=(0.005, 0.012))], [], 400, "D5340")
    assert (unresolved.low, unresolved.pci, unresolved.high) == (medium, medium, low)
    borderline_crack = make_crack("open", width_range_m=(0.004, 0.009), estimated_width_m=0.0064)
    quantities = [
        entry.distress.quantity
        for entry in estimate_unit_pci([borderline_crack], [], 400, "D5340").calculation.recorded
    ]
    assert quantities == [27, 27]
    area = DistressArea("block", shapely.box(0, 0, 5, 4), ("low",))
    block_estimate = estimate_unit_pci([make_crack("open", pattern="block")], [area], 400, "D5340")
    assert block_estimate.pci == compute_expected_pci("block_cracking", "low", 20)
