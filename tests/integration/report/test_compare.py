"""Change detection between two surveys of the same site."""

import json
from dataclasses import replace

import numpy as np
import pytest
import shapely

from benchmarks.common import run_pavescout
from benchmarks.condition import add_diagonal_crack, read_shapes, resample_lighting, simulate_and_process
from benchmarks.daemon_harness import SMALL_FLIGHT
from pavescout.errors import PavescoutError
from pavescout.geometry.projection import LocalProjection
from pavescout.report.compare import changes as changes_module
from pavescout.report.compare.changes import detect_crack_changes
from pavescout.report.compare.comparison import compare_surveys
from pavescout.report.compare.outputs import _build_crack_change_row
from pavescout.storage.database import open_reader, open_writer
from tests.support.pages import copy_processed_survey, open_page

GNSS_BIAS_M = (2.1, -1.4)


@pytest.fixture(scope="module")
def survey_pair(geotagged_simulation, tmp_path_factory):
    """Two surveys with different lighting and flights. The later one has one newly sealed and one new crack."""
    directory, scene = tmp_path_factory.mktemp("visits"), resample_lighting(geotagged_simulation.scene)
    open_index = next(index for index, (crack, _) in enumerate(scene.cracks) if crack.kind == "open")
    cracks, (crack, orientation) = list(scene.cracks), scene.cracks[open_index]
    sealed = replace(crack, kind="sealed", widths=np.full(len(crack.points), 0.07), darkness=0.7)
    cracks[open_index] = sealed, orientation
    scene = add_diagonal_crack(replace(scene, cracks=cracks), 2)
    flight = replace(SMALL_FLIGHT, gsd_mm=8, overlap=0.6, gnss_bias_m=GNSS_BIAS_M)
    new_survey = simulate_and_process(scene, flight, directory / "new")
    return copy_processed_survey(geotagged_simulation, directory / "old"), new_survey, scene, sealed


def test_compare_reports_only_true_changes(browser, survey_pair):
    old_survey, new_survey, scene, sealed = survey_pair
    summary = json.loads(run_pavescout("compare", old_survey, new_survey, "--json").stdout)
    assert summary["registration"]["moved_m"] == pytest.approx(np.hypot(*GNSS_BIAS_M), abs=0.2)
    assert summary["registration"]["misfit_m"] < 0.03
    assert any("resolution changed" in warning for warning in summary["cautions"])

    changes = read_shapes(new_survey / "compare" / "changes.geojson", scene.projection)
    false_m = sum(summary["cracks_m"].values())
    for change, crack in (("new", scene.cracks[-1][0]), ("sealed", sealed)):
        true_line = shapely.LineString(crack.points + GNSS_BIAS_M)
        lines = [line for line, row in changes if row["change"] == change]
        detected_m = sum(line.length for line in lines if line.within(true_line.buffer(0.3)))
        assert detected_m == pytest.approx(true_line.length, rel=0.25)
        false_m -= detected_m
    assert false_m < 0.03 * summary["crack_length_before_m"]

    with open_page(browser, (new_survey / "compare" / "compare.html").as_uri()) as page:
        page.click("#cracks tbody tr:has-text('new')")
        assert page.inner_text(".detail h3") == "Crack: new"
        page.get_by_label("The earlier imagery").check()
        assert page.inner_text("#pci").startswith(str(int(summary["pci_before"] + 0.5)))


@pytest.fixture(scope="module")
def epoch(survey_pair):
    """The epoch of a survey whose comparison with itself shows no change."""
    with open_reader(survey_pair[0]) as survey:
        comparison = compare_surveys(survey, survey, trust_positions=True)
        assert (comparison.cracks, comparison.markings, comparison.warnings) == ([], [], [])
        yield comparison.epochs[1]


def test_crack_missed_by_one_survey_is_not_a_change(epoch):
    epoch_without_cracks = replace(epoch, cracks=[])
    for pair in ((epoch_without_cracks, epoch), (epoch, epoch_without_cracks)):
        changes = [changed_crack.change for changed_crack in detect_crack_changes(*pair, epoch.assessed_region)]
        assert changes == [None] * len(epoch.cracks)


def test_widened_crack_shows_both_widths(epoch, monkeypatch):
    monkeypatch.setattr(changes_module, "compute_darkness_ratio", lambda *arguments: 0.3)
    crack = max((crack for crack in epoch.cracks if crack.kind == "open"), key=lambda crack: crack.length_m)
    old_epoch, new_epoch = (
        replace(epoch, cracks=[replace(crack, estimated_width_m=width_m, width_range_m=(0.8 * width_m, 1.2 * width_m))])
        for width_m in (0.006, 0.02)
    )
    (row,) = map(_build_crack_change_row, detect_crack_changes(old_epoch, new_epoch, epoch.assessed_region))
    assert (row["change"], row["width_before_mm"], row["width_after_mm"]) == ("widened", 6, 20)


def test_surveys_without_common_area_are_rejected(geotagged_simulation, survey_pair, tmp_path):
    with (
        open_writer(copy_processed_survey(geotagged_simulation, tmp_path / "far")) as distant_survey,
        open_reader(survey_pair[1]) as new_survey,
    ):
        distant_survey.save_projection(LocalProjection(-70, 40))
        with pytest.raises(PavescoutError, match="in common"):
            compare_surveys(distant_survey, new_survey, trust_positions=False)
