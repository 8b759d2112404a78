"""The `pavescout pci` command: inspection tables, their units and errors, and published examples."""

import json
import zipfile
from xml.sax.saxutils import escape

import numpy as np
import pytest
from typer.testing import CliRunner

from pavescout.cli import app
from pavescout.errors import PavescoutError
from pavescout.pci.section import get_rating

AIRFIELD_OPTIONS = ("--standard", "D5340", "--surface", "asphalt")
HEADER = "unit,area,distress,severity,quantity\n"
CANONICAL_TABLE = HEADER + "1,1200,48,L,100.5\n1,1200,41,M,3\n2,450,,,\n"


@pytest.fixture
def run_pci(tmp_path):
    """A function that runs `pavescout pci --json` on `table`, a path or CSV text, and returns the units."""

    def run_command(table, *options):
        if isinstance(table, str):
            (tmp_path / "table.csv").write_text(table, "utf-8")
            table = tmp_path / "table.csv"
        arguments = ["pci", table, "--json", *(options or AIRFIELD_OPTIONS)]
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return json.loads(result.stdout)

    return run_command


def test_pci_matches_published_examples(run_pci, real_data_directory):
    errors = {"D5340": [], "D6433": []}
    for unit in json.loads((real_data_directory / "pci" / "worked_examples.json").read_text())["sample_units"]:
        size = unit.get("area") or unit["slabs"]
        rows = [
            f"1,{size},{distress['distress']},{distress['severity']},{distress['quantity']}"
            for distress in unit["distresses"]
        ]
        (result,) = run_pci(
            HEADER + "\n".join(rows),
            *("--standard", unit["standard"], "--surface", unit["surface"]),
            *("--units", "us" if "ft" in unit["units"] else "metric"),
        )
        errors[unit["standard"]].append(abs(result["pci"] - unit["published_pci"]))
    assert list(map(len, errors.values())) == [35, 2]
    assert np.mean(errors["D5340"]) <= 1
    assert max(errors["D5340"] + errors["D6433"]) <= 3


def test_us_and_metric_units_give_same_result(run_pci):
    road_options = ("--standard", "d6433", "--surface", "Asphalt")
    rows = "1,{0},potholes,M,2\n1,{0},L&T,H,{1}\n1,{0},rutting,L,{2}\n"
    metric = run_pci(HEADER + rows.format(232.2576, 30.48, 9.290304), *road_options)
    assert metric[0]["recorded"][0]["density_percent"] == 4
    assert metric[0]["recorded"][1]["density_percent"] == 0.08
    assert run_pci(HEADER + rows.format(2500, 100, 100), *road_options, "--units", "us") == metric
    for heading in ("Area (ft2)", "Area ft²", "area, sq ft"):
        table = HEADER.replace("area", f'"{heading}"') + rows.format(2500, 100, 100)
        assert run_pci(table, *road_options) == metric
    table_with_units_column = HEADER.strip() + ",Quantity Units\n" + rows.format(2500, "100,Ft", "100,SqFt")
    assert run_pci(table_with_units_column, *road_options) == metric
    header_with_units_row = HEADER.replace("severity", "Severity (L/M/H)") + ",sq ft,,,ft\n"
    assert run_pci(header_with_units_row + rows.format(2500, 100, 100), *road_options) == metric
    with pytest.raises(PavescoutError, match="in yards"):
        run_pci(HEADER.replace("area", "Area (sq yd)") + rows.format(278, 100, 100), *road_options)


@pytest.mark.parametrize(
    ("area", "units", "expects_warning"),
    [(5000, "metric", True), (450, "us", True), (5000, "us", False), (450, "metric", False)],
)
def test_area_in_wrong_units_causes_warning(tmp_path, area, units, expects_warning):
    (table := tmp_path / "table.csv").write_text(f"{HEADER}1,{area},48,L,10")
    result = CliRunner().invoke(app, ["pci", str(table), *AIRFIELD_OPTIONS, "--units", units, "--json"])
    assert len(json.loads(result.stdout)) == 1
    assert ("standard's size" in result.stderr) == expects_warning


def test_additional_unit_is_weighted_by_its_own_area(run_pci):
    table = HEADER.strip() + ",section,section area,type\n"
    table += "1,400,,,,A,4000,R\n2,600,48,M,50,A,,random\n3,400,41,H,40,A,,Additional\n1,400,,,,B,,\n"
    first, second, additional, other_section_unit = run_pci(table)
    random_mean_pci = 0.4 * first["pci"] + 0.6 * second["pci"]
    assert first["section_pci"] == pytest.approx(0.9 * random_mean_pci + 0.1 * additional["pci"], abs=0.01)
    assert (other_section_unit["section"], other_section_unit["section_pci"]) == ("B", 100)
    assert [get_rating(value) for value in (85.5, 85.4, 10.4)] == ["Good", "Satisfactory", "Failed"]


def test_custom_curves_replace_and_extend_shipped_curves(run_pci, tmp_path):
    (curves_path := tmp_path / "curves.csv").write_text(
        "standard,surface,distress,severity,density_percent,deduct,measure\n"
        "D6433,asphalt,weathering,L,100,8,area\nD6433,asphalt,weathering,L,1,0,\n"
        "D6433,asphalt,rutting,H,1,10,\nD6433,asphalt,rutting,H,100,30,\n"
    )
    table = HEADER + "1,200,weathering,L,20\n2,200,rutting,H,20\n3,200,rutting,L,10\n"
    units = run_pci(table, "--standard", "D6433", "--surface", "asphalt", "--curves", curves_path)
    assert [unit["pci"] for unit in units] == [96, 80, 79]


@pytest.mark.parametrize(
    "table",
    [
        "\ufeffRunway 09;\n\nUnit;AREA (m²);Distress;Severity;Quantity\r\n"
        "1;1.200;48;low;100,5\r\n;;;;\r\n1;1 200;Alligator;Medium;3\r\n2;450;none;;0\r\n",
        HEADER + '1,"1,200",Longitudinal cracks,l,60.5\n,,transverse,L,40\n,,41,m,3\n2,450\n',
        CANONICAL_TABLE.replace(",", "\t"),
        CANONICAL_TABLE.replace("\n1,", "\n1.0,").replace("\n2,", "\n--,--,,,\n2.0,"),
        CANONICAL_TABLE + "Total,2850,,,103.5\n",
        CANONICAL_TABLE.replace(HEADER, HEADER + "-,(m²),,,m or m2\n"),
    ],
)
def test_table_format_variants_give_same_result(run_pci, table):
    assert run_pci(table) == run_pci(CANONICAL_TABLE)


def write_workbook(path, table):
    def format_cell(text):
        if text.startswith("#"):
            return f'<c t="e"><v>{text}</v></c>'
        if text[:1].isdigit():
            return f"<c><v>{text}</v></c>"
        return f'<c t="inlineStr"><is><t>{escape(text)}</t></is></c>'

    rows = "".join(f"<row>{''.join(map(format_cell, line.split(',')))}</row>" for line in table.split())
    namespace = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    relationship_xml = f'<Relationships><Relationship Id="a" Type="{namespace}/%s" Target="%s"/></Relationships>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("_rels/.rels", relationship_xml % ("officeDocument", "xl/workbook.xml"))
        archive.writestr("xl/_rels/workbook.xml.rels", relationship_xml % ("worksheet", "worksheets/a.xml"))
        sheets = '<sheets><sheet name="Units" sheetId="1" r:id="a"/></sheets>'
        archive.writestr("xl/workbook.xml", f'<workbook xmlns:r="{namespace}">{sheets}</workbook>')
        archive.writestr("xl/worksheets/a.xml", f"<worksheet><sheetData>{rows}</sheetData></worksheet>")
    return path


@pytest.mark.filterwarnings("error")
def test_xlsx_gives_same_result_as_csv(run_pci, tmp_path):
    assert run_pci(write_workbook(tmp_path / "table.XLSX", CANONICAL_TABLE)) == run_pci(CANONICAL_TABLE)


def test_formula_error_cell_is_rejected(run_pci, tmp_path):
    with pytest.raises(PavescoutError, match="the distress is #REF!"):
        run_pci(write_workbook(tmp_path / "table.xlsx", HEADER + "1,450,#REF!,#REF!,#REF!"))


def test_printed_table_does_not_interpret_markup_in_names(tmp_path):
    (tmp_path / "a.csv").write_text(f"{HEADER}[/b] :smile: \x1b[2J,450,41,M,2.25")
    lines = CliRunner().invoke(app, ["pci", str(tmp_path / "a.csv"), *AIRFIELD_OPTIONS]).stdout.split("\n")
    assert lines[1] == "  [/b] :smile: \ufffd[2J   77  Satisfactory  alligator cracking medium 23.0"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (HEADER.strip() + ',note\n1,450,41,L,3,"wide\n2,450,41,H,9,', "line 2 is never closed"),
        (HEADER.replace("quantity", "quantity (%)") + "1,450,41,L,3", "in percent"),
        ((HEADER + "1,1.200,48,L,3").replace(",", "\t"), "ambiguous"),
        pytest.param(HEADER + "1,450\n" * 200_001, "over 200,000 rows", id="long"),
    ],
)
def test_ambiguous_or_malformed_table_is_rejected(run_pci, table, message):
    with pytest.raises(PavescoutError, match=message):
        run_pci(table)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('1,"1,200",48,L,10', "line 2 .* ambiguous"),
        ("1,450,48,L,10,5", "more cells than columns"),
        ("1,450,48,L,nan", "plain number"),
        ("1,450,#N/A,#N/A,#N/A", "Mend its formula"),
        ("1,450,48,L,-1", "0 or more"),
        ("1,0,48,L,1", "above 0"),
        ("1,450,48,,1", "needs a severity"),
        ("1,450,41,L,300\n1,450,41,H,300", "line 3 .* more than the unit"),
        ("1,450,41,L,3\n1,600,48,H,3", "second area"),
        ("1,450,aligator_cracking,L,3", "one of: alligator_cracking"),
        ("1,450,corner_break,L,3", "no curve"),
    ],
)
def test_invalid_row_error_names_cause(run_pci, rows, message):
    with pytest.raises(PavescoutError, match=message):
        run_pci(HEADER + rows)


def test_concrete_unit_with_area_instead_of_slab_count_is_rejected(run_pci):
    with pytest.raises(PavescoutError, match="counted in slabs"):
        run_pci(HEADER + "1,450,62,L,2", "--standard", "D5340", "--surface", "concrete")
