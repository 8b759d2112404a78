"""Renders the imagery under the maps in one batch, so that each preview is decoded once."""

from typing import NamedTuple

import numpy as np

from pavescout.arrays import Array
from pavescout.geometry.views import AffineView
from pavescout.jpeg import encode_jpeg
from pavescout.report.mosaic import Mosaic, Window
from pavescout.report.pdf.baseline import Baseline

_PIXELS_PER_PT = 1.7
_JPEG_QUALITY = 65


class ImageRequest(NamedTuple):
    """A raster whose bottom left corner is that of its map."""

    width_px: int
    height_px: int
    pixel_m: float
    matrix: tuple[float, ...]  # from pixels to the ground, by rows


class MapImagery:
    def __init__(self, mosaic: Mosaic) -> None:
        self._mosaic = mosaic
        self._pending_requests: list[ImageRequest] = []
        self._jpegs: dict[ImageRequest, bytes | None] = {}

    def request_image(self, frame: Baseline, bounds: Array, scale: float) -> ImageRequest:
        """Schedule the image of the window `bounds` of `frame`, for a map at `scale` points per metre."""
        pixel_m = max(1 / (scale * _PIXELS_PER_PT), self._mosaic.min_gsd_m)
        width_px, height_px = np.ceil((bounds[1] - bounds[0]) / pixel_m).astype(int).tolist()
        top_left = frame.to_ground(bounds[0] + np.array([0.5, height_px - 0.5]) * pixel_m)
        matrix = np.column_stack([frame.rotation.T * (pixel_m, -pixel_m), top_left])
        request = ImageRequest(width_px, height_px, pixel_m, (*matrix.ravel().tolist(), 0, 0, 1))
        if request not in self._jpegs:
            self._jpegs[request] = None
            self._pending_requests.append(request)
        return request

    def get_jpeg(self, request: ImageRequest) -> bytes | None:
        """Render all pending requests. Return the image of `request`, or None if it contains no imagery."""
        requests, self._pending_requests = self._pending_requests, []
        views = [AffineView(item.width_px, item.height_px, np.reshape(item.matrix, (3, 3))) for item in requests]
        for index, pixels, is_covered in self._mosaic.render_windows([Window(view, view.box) for view in views]):
            pixels[~is_covered] = 255
            self._jpegs[requests[index]] = encode_jpeg(pixels, _JPEG_QUALITY)
        return self._jpegs[request]
