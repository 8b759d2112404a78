"""Merging of YOLO detections across tiles."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.peer import HEADS, TILE_SIZE_PX, compute_box_corners
from pavescout.geometry.box import Box
from pavescout.inference.tiling import generate_fixed_tiles
from pavescout.inference.yolo.decode import YoloInstance
from pavescout.inference.yolo.merge import merge_tile_detections
from pavescout.storage.records.models import ImageInput


def generate_exact_detections(shapes, image_box, kind):
    """Yield each tile of `image_box` with the instances that an exact model would detect in it."""
    spec = ImageInput(size_px=(TILE_SIZE_PX, TILE_SIZE_PX), context_px=10, multiple_px=8)
    for _, tile in generate_fixed_tiles(image_box, spec):
        instances = []
        for shape in shapes:
            clipped_shape = shapely.affinity.translate(shape & shapely.box(*tile), -tile.left, -tile.top)
            if clipped_shape.area > 12:
                envelope = shapely.oriented_envelope(clipped_shape) if kind == "obb" else clipped_shape.envelope
                corners = shapely.get_coordinates(envelope)[:4]
                box = Box.from_points(corners - 0.5).clip_to_bounds(Box(0, 0, TILE_SIZE_PX, TILE_SIZE_PX))
                rows, columns = np.mgrid[box.slices] + 0.5
                mask = shapely.contains_xy(clipped_shape, columns, rows) if kind == "segment" else None
                instances.append(YoloInstance("line", 0.9, corners, box, mask))
        yield tile, instances


@given(
    kind=st.sampled_from(list(HEADS)),
    centre=st.tuples(st.integers(150, 250), st.integers(150, 250)),
    length=st.integers(20, 260),
    angle=st.integers(0, 179),
)
def test_line_across_any_number_of_tiles_is_merged(kind, centre, length, angle):
    line, image_box = shapely.Polygon(compute_box_corners((*centre, length, 9, angle))), Box(0, 0, 400, 400)
    (detection,) = merge_tile_detections(list(generate_exact_detections([line], image_box, kind)), image_box, kind)
    assert np.add(detection.outline.bounds, 0.5) == pytest.approx(line.bounds, abs=4)


@given(kind=st.sampled_from(list(HEADS)), left=st.integers(0, 90), top=st.integers(0, 90))
def test_crosswalk_stripes_are_not_merged(kind, left, top):
    stripes = [shapely.box(left, top + 14 * index, left + 150, top + 14 * index + 10) for index in range(8)]
    image_box = Box(0, 0, 300, 260)
    detections = merge_tile_detections(list(generate_exact_detections(stripes, image_box, kind)), image_box, kind)
    assert [detection.outline.area for detection in detections] == pytest.approx([1500] * 8, rel=0.05)
