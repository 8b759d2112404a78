"""Helpers for the tests of the report, review and comparison pages."""

import shutil
from contextlib import contextmanager

import shapely

from benchmarks.common import read_features, run_pavescout
from pavescout.pci.assessment import assess_survey
from pavescout.pose.image_layout import load_image_layout
from pavescout.report.geojson import build_feature, write_features
from pavescout.report.review.requests import ReviewRequest
from pavescout.report.review.session import ReviewSession
from pavescout.storage.database import open_reader
from pavescout.storage.records.corrections import FindingEdit

INJECTION_NAME = "=1+</script><img src=x onerror=window.hit=1>"
UNIT_NAME = f"{INJECTION_NAME}-01"


def copy_processed_survey(simulation, output_directory):
    """Copy the survey of `simulation` to `output_directory`. The first call processes it; later calls reuse it."""
    survey_directory = simulation.directory / "survey"
    if not (survey_directory / "report.html").exists():
        photo_directory = shutil.copytree(simulation.photo_directory, simulation.directory / "card")
        (photo_directory / "<img src=x onerror=window.hit=1>.jpg").write_text("junk")
        site_path = write_site(simulation, simulation.directory, standard="D5340", surface="asphalt")
        run_pavescout("process", photo_directory, "--out", survey_directory, "--site", site_path)
    return shutil.copytree(survey_directory, output_directory)


def load_assessment(survey_directory):
    with open_reader(survey_directory) as survey:
        return assess_survey(survey, load_image_layout(survey))[0]


def apply_edits(survey_directory, *edits):
    session = ReviewSession(survey_directory)
    session.render_page()
    for label, changes in edits:
        session.apply_request(ReviewRequest(session.revision, FindingEdit(**changes), label))


def write_site(simulation, output_directory, **properties):
    outline, projection = shapely.Polygon(simulation.scene.get_outline()), simulation.scene.projection
    site_path = output_directory / "site.geojson"
    write_features(site_path, [build_feature(outline, projection, name=INJECTION_NAME, **properties)])
    return site_path


def read_properties(survey_directory, layer):
    return [feature["properties"] for feature in read_features(survey_directory / f"{layer}.geojson")]


@contextmanager
def open_page(browser, url):
    """Yield the page at `url`; then assert no external request, no page error and no script injection."""
    page = browser.new_page(viewport={"width": 1300, "height": 1000})
    request_urls, errors = [], []
    page.on("request", lambda request: request_urls.append(request.url))
    page.on("pageerror", errors.append)
    page.goto(url)
    yield page
    assert page.evaluate("window.hit") is None
    assert errors == []
    assert [request_url for request_url in request_urls if not request_url.startswith(("data:", url))] == []


def click_map_position(page, x, y):
    page.locator(".map").scroll_into_view_if_needed()
    position = page.evaluate("([x, y]) => mapPanels[0].map.latLngToContainerPoint([y, x])", [x, y])
    page.click(".map", position=position)
