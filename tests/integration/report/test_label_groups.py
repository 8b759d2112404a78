"""The groups of exported labels, from which training selects the held-out images."""

import csv
import sqlite3
from contextlib import closing

import pytest

from pavescout import api
from pavescout.report.review.label_export import export_labels
from pavescout.report.review.training_labels import CRACK_LABEL_SPEC
from pavescout.storage.database import DATABASE_FILENAME, open_reader
from tests.support.pages import apply_edits


def export_groups(survey_directory, output_directory):
    """Return the survey id and the group of each exported image."""
    with open_reader(survey_directory) as survey:
        export_labels(survey, output_directory, CRACK_LABEL_SPEC)
        with (output_directory / "split.csv").open(encoding="utf-8-sig") as file:
            return survey.id, {row["name"]: row["group"] for row in csv.DictReader(file)}


@pytest.mark.parametrize("is_located", [True, False])
def test_groups_do_not_depend_on_the_survey_id(simulation, geotagged_simulation, tmp_path, is_located):
    survey_directory = tmp_path / "survey"
    source, options = (geotagged_simulation, {}) if is_located else (simulation, {"gsd": 10})
    api.process(source.photo_directory / "SIM_0005.jpg", survey_directory, **options)
    apply_edits(survey_directory, ("C1", {}))
    first_id, first_groups = export_groups(survey_directory, tmp_path / "first")
    with closing(sqlite3.connect(survey_directory / DATABASE_FILENAME)) as db, db:
        db.execute("""UPDATE survey SET value = '"0123456789abcdef"' WHERE key = 'id'""")
    second_id, second_groups = export_groups(survey_directory, tmp_path / "second")
    assert first_id != second_id
    assert first_groups == second_groups != {}
    assert all(group.startswith("8.55000_47.46000_") == is_located for group in first_groups.values())
