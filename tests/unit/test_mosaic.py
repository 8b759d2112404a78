"""Rendering the mosaic from stored previews."""

import cv2
import numpy as np
import shapely

from pavescout.geometry.box import Box
from pavescout.geometry.views import AffineView
from pavescout.inventory.build import AssignedRegion
from pavescout.jpeg import encode_jpeg
from pavescout.report.mosaic import Mosaic, Window, make_north_up_view
from pavescout.storage.records.analysis import AnalysisTask


def test_batch_rendering_equals_single_windows_and_loads_each_preview_once():
    view = AffineView(1024, 1024, np.array([[0.008, 0.001, 0], [0.001, -0.008, 0], [0, 0, 1]]))
    noise = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    pixels, regions, loaded_parts = cv2.resize(noise, (1024, 1024)), [], []
    for part, box in enumerate(view.box.split_into_grid(256)):
        task, polygon = (
            AnalysisTask("image", part, box, view.pixel_m),
            view.project_polygon(shapely.Polygon(box.corners)),
        )
        regions.append(AssignedRegion(None, view, task, polygon, True, False, 0))

    def load_preview(task):
        loaded_parts.append(task.part)
        return encode_jpeg(pixels[task.region.slices], 95)

    mosaic = Mosaic(regions, load_preview)
    windows = [
        Window(make_north_up_view(0.04), Box(-10, -40, 250, 220)),
        Window(make_north_up_view(0.008), Box(-900, 0, -800, 100)),  # outside the imagery
        Window(make_north_up_view(0.008), Box(200, 100, 600, 500)),
    ]
    results = {index: result for index, *result in mosaic.render_windows(windows)}
    assert loaded_parts == list(range(len(regions)))
    assert results.keys() == {0, 2}
    for index, (canvas, covered) in results.items():
        expected_canvas, expected_covered = mosaic.render_window(windows[index].view, windows[index].box)
        assert np.array_equal(covered, expected_covered)
        assert cv2.absdiff(canvas, expected_canvas).mean() < 0.5
