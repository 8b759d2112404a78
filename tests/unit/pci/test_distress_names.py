"""Numbered and abbreviated distress names, and road weathering."""

import pytest

from pavescout.pci.calculation import calculate_pci
from pavescout.pci.charts import get_chart_set
from pavescout.pci.inspection_reader import InspectionDefaults, read_inspections
from pavescout.pci.vocabulary import describe_unknown_distress, parse_distress

AIRFIELD_CHARTS, ROAD_CHARTS = get_chart_set("D5340", "asphalt"), get_chart_set("D6433", "asphalt")


@pytest.mark.parametrize(
    ("surface", "expected_codes"),
    [
        ("asphalt", {"8-Long. & Trans. Cracking": 48, "1. Allig. Cr.": 41, "Depr (5)": 45, "JT REFL CRK": 47}),
        ("asphalt", {"No. 17 Weathering": 57, "#43": 43, "48,0": 48, "blk cr": 43, "8": None, "41 48": None}),
        ("concrete", {"2 Corner Brk": 62, "SM PATCH": 66, "13 Shrink. Cr": 73, "SCALING/CRAZING": 70, "spal": None}),
    ],
)
def test_numbered_and_abbreviated_names_are_parsed(surface, expected_codes):
    charts = get_chart_set("D5340", surface)
    codes = {name: chart.code for name, chart in charts.distresses.items()}
    assert {text: codes.get(parse_distress(text, charts)) for text in expected_codes} == expected_codes


def test_ambiguous_number_is_explained():
    assert "not one of PAVER's codes for this standard and surface, 41 to 57" in describe_unknown_distress(
        "8", AIRFIELD_CHARTS
    )
    assert parse_distress("8 L&T", ROAD_CHARTS) is None
    assert "code 8 is joint_reflection_cracking" in describe_unknown_distress("8 L&T", ROAD_CHARTS)


def test_road_weathering_scores_as_raveling_with_a_warning(tmp_path, caplog):
    (path := tmp_path / "a.csv").write_text(
        "unit,area,distress,severity,quantity\n1,230,20 WEATHERING,L,230\n2,230,19,L,230\n3,230,20,L,230\n3,,19,L,20"
    )
    units = read_inspections(path, lambda _: InspectionDefaults("D6433", "asphalt"), False, None)
    weathering, raveling, both = (calculate_pci(unit.distresses, unit.size, ROAD_CHARTS).pci for unit in units)
    assert both < weathering == raveling < 100
    assert "older curve for weathering and raveling" in caplog.text
