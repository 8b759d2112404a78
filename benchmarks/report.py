"""Time `pavescout report` on a runway with 50,000 cracks, and the response times of its page.

python -m benchmarks.report [CRACKS [DIR]]

The observations and previews are synthetic and stored directly, so no inference runs.
"""

import resource
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import shapely
from playwright.sync_api import sync_playwright

from benchmarks.common import make_temporary_directory, measure_seconds, read_features, run_pavescout
from pavescout.geometry.projection import LocalProjection
from pavescout.geometry.views import Georeference
from pavescout.inference.model_loading import build_analysis_config
from pavescout.settings import Settings
from pavescout.storage.database import open_writer
from pavescout.storage.records.analysis import AnalysisTask, Observation
from pavescout.storage.records.findings import Centreline, WidthEstimate
from pavescout.storage.records.images import Image, ImageStatus
from pavescout.storage.records.site import Section

LENGTH_M, WIDTH_M, PIXEL_M, WINDOW_PX = 1500, 45, 0.008, 1900


def write_runway_survey(survey_directory, crack_count, length_m=LENGTH_M):
    rng, projection = np.random.default_rng(0), LocalProjection(8.55, 47.46)
    georeference = Georeference(projection.crs.to_wkt(), (PIXEL_M, 0, 0, 0, -PIXEL_M, 0))
    size = {"width": round(length_m / PIXEL_M), "height": round(WIDTH_M / PIXEL_M)}
    image = Image(id="0" * 64, name="a.tif", path="", status=ImageStatus.DONE, georeference=georeference, **size)
    boxes, config = image.box.split_into_grid(WINDOW_PX), build_analysis_config(Settings())
    texture = cv2.GaussianBlur(rng.normal(120, 14, (WINDOW_PX,) * 2), (0, 0), 0.8).astype(np.uint8)
    grid_size = int(np.ceil(np.sqrt(crack_count / len(boxes))))
    with open_writer(survey_directory) as survey, survey.open_transaction():
        survey.save_projection(projection)
        outline = shapely.transform(shapely.box(0, -WIDTH_M, length_m, 0), projection.to_degrees)
        survey.save_sections([Section("Runway", outline, "D5340", "asphalt")])
        survey.save_image(image)
        for part_index, box in enumerate(boxes):
            centrelines = [_generate_crack(rng, box, cell, grid_size) for cell in np.ndindex(grid_size, grid_size)]
            preview = texture[: box.height, : box.width].copy()
            polylines = [np.rint(centreline.points - box[:2]).astype(np.int32) for centreline in centrelines]
            cv2.polylines(preview, polylines, False, 40, 1, cv2.LINE_AA)
            footprint = shapely.Polygon(box.corners)
            survey.complete_task(
                AnalysisTask(image.id, part_index, box, (PIXEL_M, PIXEL_M)),
                config,
                Observation(footprint, True, footprint, centrelines, []),
                cv2.imencode(".jpg", cv2.cvtColor(preview, cv2.COLOR_GRAY2BGR))[1].tobytes(),
            )


def _generate_crack(rng, box, cell, grid_size):
    """Return a centreline within `cell` of the window's grid, so that it merges with no other."""
    path = np.column_stack([np.linspace(-0.33, 0.33, 24), np.cumsum(rng.normal(0, 0.01, 24))])
    points = (path[:, :: rng.choice([1, -1])] + cell + 0.5) / grid_size * (box.width, box.height)
    if rng.random() < 0.3:
        return Centreline("sealed", points + box[:2])
    width = rng.uniform(0.004, 0.02)
    return Centreline("open", points + box[:2], (WidthEstimate(0.8 * width, width, 1.2 * width, PIXEL_M),))


def main(crack_count, survey_directory):
    write_runway_survey(survey_directory, crack_count)
    elapsed_s = measure_seconds(lambda: run_pavescout("report", survey_directory))
    usage, page_path = resource.getrusage(resource.RUSAGE_CHILDREN), survey_directory / "report.html"
    print(
        f"{len(read_features(survey_directory / 'cracks.geojson')):,} cracks: {elapsed_s:.0f} s, "
        f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU, {usage.ru_maxrss / 1e6:.1f} GB; "
        f"the page is {page_path.stat().st_size / 1e6:.0f} MB"
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(120_000)
        paint_promise = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
        for name, action in {
            "open": lambda: page.goto(page_path.as_uri()),
            "zoom": lambda: page.evaluate("void mapPanels[0].map.zoomIn(2, { animate: false })"),
            "sort": lambda: page.click("#cracks th >> text=Width"),
            "search": lambda: page.fill("#cracks input", "sealed"),
            "go to a crack": lambda: page.click("#cracks tbody tr"),
        }.items():
            elapsed_s = measure_seconds(lambda action=action: (action(), page.evaluate(paint_promise)))
            print(f"  {name}: {elapsed_s:.1f} s")


if __name__ == "__main__":
    with make_temporary_directory() as temporary_path:
        crack_count, survey_directory = sys.argv[1:] + [50_000, temporary_path][len(sys.argv) - 1 :]
        main(int(crack_count), Path(survey_directory).resolve())
