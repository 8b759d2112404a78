"""Writes the mosaic as a GeoTIFF."""

from pathlib import Path

import numpy as np
import rasterio
import shapely
from pyproj import CRS, Transformer
from rasterio.enums import Resampling

from pavescout.geometry.box import Box
from pavescout.geometry.projection import LocalProjection
from pavescout.geometry.views import Georeference, OrthophotoView
from pavescout.progress import make_progress_bar
from pavescout.report.mosaic import Mosaic
from pavescout.report.tiles import find_covering_cells

_WINDOW_PX = 1024
_TILING_OPTIONS = {"tiled": True, "sparse_ok": True, "bigtiff": "if_safer"}
_PIXEL_FORMAT_OPTIONS = {"count": 3, "dtype": "uint8", "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 90}


def write_geotiff(path: Path, mosaic: Mosaic, projection: LocalProjection, crs: CRS) -> None:
    """Write `mosaic` north-up in `crs` at the stored previews' resolution, masked where there is no imagery."""
    to_crs = Transformer.from_crs(projection.crs, crs, always_xy=True)
    polygons = shapely.transform(mosaic.spatial_index.geometries, to_crs.transform, interleaved=False)
    west, south, east, north = shapely.total_bounds(polygons).tolist()
    basis_points = np.array(to_crs.transform([0, mosaic.min_gsd_m, 0], [0, 0, mosaic.min_gsd_m])).T
    pixel_width, pixel_height = np.hypot(*(basis_points[1:] - basis_points[0]).T).tolist()
    width, height = int((east - west) / pixel_width) + 1, int((north - south) / pixel_height) + 1
    transform = (pixel_width, 0, west, 0, -pixel_height, north)
    view = OrthophotoView(width, height, Georeference(crs.to_wkt(), transform), projection)
    polygons_px = shapely.transform(polygons, lambda xy: (xy - (west, north)) / (pixel_width, pixel_height))
    options = {
        **_TILING_OPTIONS,
        **_PIXEL_FORMAT_OPTIONS,
        "crs": crs.to_wkt(),
        "transform": rasterio.Affine(*transform),
    }

    temporary_path = path.with_name(f".{path.name}.part")
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True, COMPRESS_OVERVIEW="JPEG", SPARSE_OK_OVERVIEW=True),
        rasterio.open(temporary_path, "w", "GTiff", width, height, **options) as file,
        make_progress_bar() as progress,
    ):
        for column, row in progress.track(find_covering_cells(polygons_px, _WINDOW_PX), description="Mosaic"):
            box = Box(*(edge * _WINDOW_PX for edge in (column, row, column + 1, row + 1)))
            box = box.clip_to_bounds(view.box)
            if min(box.width, box.height) > 0:
                pixels, covered = mosaic.render_window(view, box)
                window = ((box.top, box.bottom), (box.left, box.right))
                file.write(pixels.transpose(2, 0, 1), window=window)
                file.write_mask(covered, window=window)
        overview_factors = [4**power for power in range(1, 6) if max(width, height) > 256 * 4**power]
        file.build_overviews(overview_factors, Resampling.average)
    temporary_path.replace(path)
