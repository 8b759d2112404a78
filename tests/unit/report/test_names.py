"""Escaping of user-supplied names in KML, CSV and terminal output."""

import csv
from xml.etree import ElementTree

from hypothesis import example, given
from hypothesis import strategies as st

from pavescout.errors import PavescoutError
from pavescout.ingest.tables import read_table
from pavescout.report.exports import write_csv
from pavescout.report.templates import render_template
from pavescout.text import normalise_text, replace_unprintable

ANY_TEXT = st.text(st.characters(exclude_categories=()) | st.sampled_from("'=+-@ <&\"\x1b\n,;"))


@given(ANY_TEXT)
@example("\x1b[2J\x9b\x00\ufffe\udcff]]>")
def test_any_name_round_trips_through_kml(text):
    kml = render_template("report/assets/survey.kml", title=text, folders={}, colours={})
    assert ElementTree.fromstring(kml).findtext("*/{*}name") == replace_unprintable(text)


@given(text=ANY_TEXT)
@example(text="=1+1")
@example(text="'-a")
def test_csv_name_is_not_a_formula_and_round_trips(tmp_path_factory, text):
    path, name = tmp_path_factory.getbasetemp() / "names.csv", normalise_text(text)
    write_csv(path, [{"unit": name, "side": "left", "step": -1.5}])
    _, (cell, _, step) = csv.reader(path.read_text("utf-8-sig").split("\n")[:2])
    assert not cell.startswith(tuple("=+-@")) and step == "-1.5"
    (row,) = read_table(path, ("unit", "side"))
    assert row.get_text("unit") == name


def test_error_message_replaces_terminal_control_characters():
    error = PavescoutError("Cannot read a\x1b]0;b\x07\u202e.jpg.\nCopy it.")
    assert str(error) == "Cannot read a\ufffd]0;b\ufffd\ufffd.jpg.\nCopy it."
