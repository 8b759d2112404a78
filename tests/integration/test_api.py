"""API behaviour that test_field_guide.py does not cover: invalid arguments, unlocated images and lazy imports."""

import subprocess
import sys

import pytest

from pavescout import api


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: api.process("nowhere", "out"), "nowhere does not exist"),
        (lambda: api.process(".", "out", log=["units.csv", "lost.tlog"]), "lost.tlog does not"),
        (lambda: api.process(".", "out", gsd=-1), "gsd_mm"),
        (lambda: api.read("."), "holds no survey.sqlite"),
        (lambda: api.refine(".", ".", method="best"), "Give pnp or idw"),
        (lambda: api.pci("units.csv", standard="D1"), "D1"),
        (lambda: api.pci("units.csv", units="feet"), "Give metric or us"),
    ],
)
def test_invalid_argument_is_reported_before_any_file_is_written(tmp_path, monkeypatch, call, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "units.csv").write_text("unit,area,distress,severity,quantity\n1,450,,,\n")
    with pytest.raises(api.PavescoutError, match=cause):
        call()
    assert [path.name for path in tmp_path.iterdir()] == ["units.csv"]


def test_unlocated_findings_have_no_geometry(simulation, tmp_path):
    outcome = api.process(simulation.photo_directory / "SIM_0005.jpg", tmp_path, gsd=10)
    cracks = api.read(tmp_path).cracks
    assert {crack.__geo_interface__["geometry"] for crack in cracks} == {None}
    total_length_m = sum(crack["length_m"] for crack in cracks)
    assert total_length_m == pytest.approx(sum(outcome.summary.lengths_m.values()), abs=0.01)


@pytest.mark.parametrize("arguments", [["--help"], ["status", "."]])
def test_help_and_status_import_no_heavy_modules(tmp_path, arguments):
    (tmp_path / "status.json").write_text('{"running": false}')
    command = [sys.executable, "-X", "importtime", "-m", "pavescout", *arguments]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported_modules = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert imported_modules & {"pavescout.api", "numpy", "rich", "sqlite_utils"} == {"pavescout.api"}
