"""The review page's lasso, stepping, drawing and slab grid tools, in Chromium."""

import shutil
import threading
from pathlib import Path

import msgspec
import numpy as np
import pytest
import shapely
from playwright.sync_api import expect

from pavescout.report.review.server import ReviewServer
from pavescout.report.review.session import ReviewSession
from pavescout.storage.database import open_writer
from tests.support.pages import click_map_position, load_assessment, open_page


@pytest.fixture
def server(tmp_path):
    """Serve a survey whose western half is an asphalt road, and whose eastern half is concrete."""
    directory = shutil.copytree(Path(__file__).parents[2] / "surveys/format-1", tmp_path / "survey")
    with open_writer(directory) as survey:
        (section,) = survey.load_sections()
        boundary_longitude = survey.load_projection().origin[0]
        west, south, _, north = section.shape.bounds
        road = section.shape & shapely.box(west, south, boundary_longitude, north)
        survey.save_sections(
            [
                msgspec.structs.replace(section, name="Road", shape=road, standard="D6433", surface="asphalt"),
                msgspec.structs.replace(section, name="Apron", shape=section.shape - road, surface="concrete"),
            ]
        )
    with ReviewServer(ReviewSession(directory), 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_tools_edit_the_survey(browser, server):
    with open_page(browser, server.url) as page:
        message, detail = page.locator("#message"), page.locator(".detail")

        def press_and_wait(key):
            page.keyboard.press(key)
            page.evaluate("state.queue")
            expect(message).to_contain_text("Corrections saved")

        def draw(label, points, severity=None):
            page.select_option("#drawing", label=label)
            if severity:
                page.select_option("#drawing-severity", severity)
            for x, y in points:
                click_map_position(page, x, y)
            press_and_wait("Enter")

        def count_rejected():
            return page.evaluate("listFindings(mapPanels[0]).filter(({ review }) => review === 'rejected').length")

        units = load_assessment(server.session.survey_directory).inventory.units
        road_centre, apron_centre = shapely.get_coordinates([unit.assessed_region.centroid for unit in units])
        finding_count, initial_rejected_count = page.evaluate("listFindings(mapPanels[0]).length"), count_rejected()

        page.keyboard.press("l")
        page.evaluate("mapPanels[0].element.scrollIntoView()")
        box = page.locator(".map").bounding_box()
        page.mouse.move(box["x"] + 60, box["y"] + 2)
        page.mouse.down()
        for x, y in ((2, 2), (2, box["height"] - 2), (box["width"] - 2, box["height"] - 2), (box["width"] - 2, 2)):
            page.mouse.move(box["x"] + x, box["y"] + y)
        page.mouse.up()
        expect(detail).to_contain_text(f"{finding_count} selected")
        expect(message).to_contain_text("Corrections saved")
        press_and_wait("r")
        assert count_rejected() == finding_count
        press_and_wait("u")
        expect(message).to_contain_text("Undid rejecting")
        assert count_rejected() == initial_rejected_count

        square = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
        draw("pothole", road_centre + square[:2], "high")
        draw("edge cracking", road_centre + square[2:], "medium")
        expect(detail).to_contain_text("edge cracking")
        page.select_option("[name=areas-severity]", "low")
        expect(page.locator("#undo")).to_have_attribute(
            "title", "Undo setting severity to low on 1 edge cracking area", timeout=30_000
        )
        draw("not pavement", road_centre + square / 2)
        click_map_position(page, *road_centre + 0.2)
        expect(detail).to_contain_text("Restore as pavement")

        page.keyboard.press("g")
        for x, y in (apron_centre, apron_centre + np.array([0.3, -1.5])):
            click_map_position(page, x, y)
        page.get_by_label("slab length").fill("2")
        page.keyboard.press("Enter")
        page.keyboard.press("Shift+ArrowRight")
        press_and_wait("Enter")
        page.keyboard.press("g")
        page.keyboard.press("ArrowUp")
        press_and_wait("Enter")

        visited_ids = []
        for key in "nnp":
            page.keyboard.press(key)
            visited_ids.append(page.evaluate("mapPanels[0].selectedItem.id"))
        assert visited_ids[0] == visited_ids[2] != visited_ids[1]

    assessment = load_assessment(server.session.survey_directory)
    road, apron = assessment.inventory.sections
    drawn = [(area.distress, *area.severities) for area in road.areas if assessment.decisions.get(area) == "drawn"]
    assert sorted(drawn) == [("edge_cracking", "low"), ("pothole", "high"), ("pothole", "high")]
    assert assessment.excluded_region.area == pytest.approx(0.25, abs=0.06)
    assert apron.slab_grid.size_m[0] == 2
    assert np.sin(2 * (apron.slab_grid.angle_rad - np.arctan(0.2))) == pytest.approx(0, abs=0.05)
    corners = shapely.multipoints(shapely.get_coordinates([slab.outline for slab in apron.units[0].slabs]))
    assert corners.distance(shapely.Point(apron_centre + np.array([0.2, 0.02]))) < 0.02
