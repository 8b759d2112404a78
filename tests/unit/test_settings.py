"""Parsing and validation of the settings file."""

import re
from pathlib import Path

import pytest

from pavescout.errors import PavescoutError
from pavescout.settings import Settings, read_settings

EXAMPLE_PATH = Path(__file__).parents[2] / "systemd" / "settings.toml"


def test_example_file_parses_as_shipped_and_with_every_line_uncommented(tmp_path):
    assert read_settings(EXAMPLE_PATH) == Settings()
    text = re.sub(r"^# (\w+ = )", r"\1", EXAMPLE_PATH.read_text(), flags=re.MULTILINE)
    (tmp_path / "a.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_settings(tmp_path / "a.toml").camera.field_of_view_deg == 73.7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[camera]\nshutter_lag = 0.2", r"Did you mean shutter_lag_s under \[camera\]"),
        ("workers = 2", r"Did you mean workers under \[analysis\]"),
        ("[Camera]", r"Did you mean \[camera\]"),
        ("[camera]\nshutter_lag_s = 0,2", "line 2"),
        ("[camera]\nshutter_lag_s = 200", "shutter_lag_s"),
        ("[camera]\nlever_arm_m = [nan, 0, 0]", "lever_arm_m"),
        ("[analysis]\nbackend = 'tensor'", "Did you mean tensorrt"),
        ("[analysis]\nbackend = cpu", "line 2.*\n  backend = cpu\n.*quotes"),
        ('[analysis]\nmodel = "D:\\new\\best.json"', "backslash in 'single quotes'"),
        ("[report]\nseal_cost_per_m = '3,5'", r"seal_cost_per_m under \[report\].*a number"),
        pytest.param("#" * 1_100_000, "the limit is 1 MB", id="large"),
    ],
)
def test_invalid_setting_is_named_in_the_error(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(PavescoutError, match=message):
        read_settings(tmp_path / "a.toml")


def test_choices_are_case_insensitive_and_quoted_numbers_are_parsed(tmp_path):
    (tmp_path / "a.toml").write_text("[pci]\nstandard =\xa0'd6433 '\nunit_m2 = '300'", "utf-8")
    pci_settings = read_settings(tmp_path / "a.toml").pci
    assert (pci_settings.standard, pci_settings.unit_m2) == ("D6433", 300)


def test_flags_override_the_file_and_are_validated(tmp_path):
    (tmp_path / "a.toml").write_text("[analysis]\ngsd_mm = 5\nworkers = 3")
    settings = read_settings(tmp_path / "a.toml").override_analysis(gsd_mm=7, workers=None)
    assert (settings.analysis.gsd_mm, settings.analysis.workers) == (7, 3)
    with pytest.raises(PavescoutError, match="gsd_mm"):
        settings.override_analysis(gsd_mm=-1)
