"""Windowed reading of orthophotos: GeoTIFF, or TIFF, JPEG or PNG with a world file."""

import math
import re
import warnings
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import rasterio
from pyproj.exceptions import ProjError
from rasterio.crs import CRS
from rasterio.enums import ColorInterp, Compression, MaskFlags, Resampling
from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError

from pavescout.arrays import Array, Pixels
from pavescout.errors import UnreadableImageError
from pavescout.geometry.box import Box
from pavescout.geometry.projection import MAX_PROJECTION_RADIUS_M, WGS84
from pavescout.geometry.views import Georeference
from pavescout.ingest.border import Colour, compute_border_mask, fill_mask_holes, find_border_colours
from pavescout.ingest.photos import MAX_PHOTO_PX, compute_file_signature
from pavescout.ingest.sidecars import find_projection_file, find_world_file, read_sidecar_text, read_world_file
from pavescout.storage.records.images import CameraTime

MAX_ORTHOPHOTO_PX = 20 * 10**9
MAX_ORTHOPHOTO_BYTES = 100 * 10**9

_CACHE_BYTES = 128 * 2**20
_MAX_SEQUENTIAL_PX = 500 * 10**6  # A JPEG or PNG file is decoded from its start for each window.
_DRIVERS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}
# The last two may hold the date of the export, rather than of the flight.
_DATE_TAGS = ("ACQUISITIONDATETIME", "EXIF_DATETIMEORIGINAL", "TIFFTAG_DATETIME", "EXIF_DATETIME")
_DATE_PATTERN = re.compile(r"\s*(\d{4})[-:/]?(\d\d)[-:/]?(\d\d)")
_JPEG_NOISE_LEVEL, _JPEG_BLOCK_PX = 4, 16
_MIN_GSD_M = 0.00005
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 32, 2048
_UINT16_MAX = 2**16 - 1
_RGB_BANDS = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)


def read_orthophoto_header(path: Path) -> tuple[int, int, Georeference] | str | None:
    """Return (width, height, georeference), the reason why a map has no georeference, or None for a plain photo."""
    try:
        dataset = _open_raster(path)
    except RasterioError as error:
        file_format = _DRIVERS.get(path.suffix.lower(), "TIFF")
        raise UnreadableImageError(f"not a readable {file_format}; export it again ({error})") from error
    with dataset:
        transform = dataset.transform
        # GDAL ignores an invalid world file, or reads an invalid number in it as zero.
        if (world_path := find_world_file(path)) and (transform.is_identity or str(world_path) in dataset.files):
            transform = rasterio.Affine(*read_world_file(world_path))
        if transform.is_identity or transform.is_degenerate:
            reason = "it has control points, but is not yet a map; warp it, or give its --gsd"
            return reason if dataset.gcps[0] else None
        crs = dataset.crs or _read_projection_file(path)
        if world_path and not crs:
            return (
                f"its world file, {world_path.name}, comes with no CRS; put {path.stem}.prj beside it, export it "
                "as a GeoTIFF, or give its scale with --gsd"
            )
        if not crs or not (crs.is_projected or crs.is_geographic):
            return (
                f"it has {'only a local' if crs else 'no'} CRS, so no place on Earth; export it "
                "in a map's CRS such as UTM, or give its scale with --gsd"
            )
        _check_limits(dataset, path.stat().st_size)
        if dataset.dtypes[0] not in ("uint8", "uint16") or ColorInterp.palette in dataset.colorinterp:
            raise UnreadableImageError(
                f"its {dataset.dtypes[0]} {dataset.colorinterp[0].name} band is not imagery; "
                "export the orthophoto as 8- or 16-bit RGB or grey"
            )
        georeference = Georeference(crs.to_wkt(), transform[:6])
        _check_georeference(georeference, dataset.width, dataset.height, str(crs))
        return dataset.width, dataset.height, georeference


def read_acquisition_time(path: Path) -> CameraTime | None:
    """Return noon on the date in the first of `_DATE_TAGS` that holds a valid one."""
    with _open_raster(path) as dataset:
        tags = {name.upper(): text for ns in (None, "EXIF", "IMAGERY") for name, text in dataset.tags(ns=ns).items()}
    for name in _DATE_TAGS:
        if match := _DATE_PATTERN.match(tags.get(name, "")):
            year, month, day = map(int, match.groups())
            with suppress(ValueError):
                return CameraTime(datetime(year, month, day, 12, tzinfo=UTC).timestamp(), False, False)
    return None


def _open_raster(path: Path) -> rasterio.DatasetReader:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        return rasterio.open(path, driver=_DRIVERS.get(path.suffix.lower(), "GTiff"))


def _read_projection_file(raster_path: Path) -> CRS | None:
    if not (path := find_projection_file(raster_path)):
        return None
    try:
        return CRS.from_user_input(read_sidecar_text(path))
    except (CRSError, ValueError) as error:
        raise UnreadableImageError(f"{path.name} holds no valid CRS; export it again, or as a GeoTIFF") from error


def _check_limits(dataset: rasterio.DatasetReader, size_bytes: int) -> None:
    if dataset.driver != "GTiff" and dataset.width * dataset.height > _MAX_SEQUENTIAL_PX:
        raise UnreadableImageError(
            f"{dataset.width:,} x {dataset.height:,} pixels is over the limit of {_MAX_SEQUENTIAL_PX // 10**6} "
            f"megapixels for a {dataset.driver} orthophoto; export it as a tiled GeoTIFF"
        )
    if dataset.width * dataset.height > MAX_ORTHOPHOTO_PX or size_bytes > MAX_ORTHOPHOTO_BYTES:
        raise UnreadableImageError(
            f"{dataset.width:,} x {dataset.height:,} pixels in {size_bytes / 1e9:.1f} GB is over "
            f"the limit of {MAX_ORTHOPHOTO_PX // 10**9} gigapixels or {MAX_ORTHOPHOTO_BYTES // 10**9} GB for an "
            "orthophoto; export it as a directory of smaller ones"
        )
    if math.prod(dataset.block_shapes[0]) > MAX_PHOTO_PX:
        raise UnreadableImageError(
            f"it is stored in blocks over the limit of {MAX_PHOTO_PX // 10**6} megapixels; export it tiled"
        )


def _check_georeference(georeference: Georeference, width: int, height: int, crs: str) -> None:
    """Raise if the coordinates are out of range or the extent is implausible, which indicates a wrong CRS."""
    try:
        first, last = georeference.to_degrees(0, 0), georeference.to_degrees(width, height)
    except ProjError:
        first = last = (math.inf, math.inf)
    if not all(abs(longitude) <= 360 and abs(latitude) < 90 for longitude, latitude in (first, last)):
        raise UnreadableImageError(f"its coordinates lie outside its CRS, {crs}; correct the CRS")
    diagonal_m = WGS84.inv(*first, *last)[2]
    if not _MIN_GSD_M * math.hypot(width, height) < diagonal_m < 2 * MAX_PROJECTION_RADIUS_M:
        raise UnreadableImageError(f"its CRS, {crs}, makes it an unlikely {diagonal_m:,.7g} m across; correct the CRS")


def read_window(path: Path, box: Box, size: tuple[int, int]) -> tuple[Pixels, Array | None]:
    """Return the pixels of `box`, downsampled to at most `size`, and the validity mask (None if all are valid)."""
    shape = (min(size[1], box.height), min(size[0], box.width))
    window = ((box.top, box.bottom), (box.left, box.right))
    try:
        environment = rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES, GDAL_ERROR_ON_LIBJPEG_WARNING=True)
        with environment, _open_raster(path) as dataset:
            bands = _select_colour_bands(dataset.colorinterp)
            declared_mask, has_alpha = np.True_, MaskFlags.per_dataset in dataset.mask_flag_enums[0]
            if MaskFlags.all_valid not in dataset.mask_flag_enums[0]:
                # A pixel is nodata only if all its bands are, so that a dark crack is not masked.
                declared_mask = dataset.read_masks(bands, window=window, out_shape=(3, *shape)).any(axis=0)
            planes = dataset.read(bands, window=window, out_shape=(3, *shape), resampling=Resampling.average)
            signature = compute_file_signature(path.stat())
            white_level = 255 if planes.dtype == np.uint8 else _estimate_white_level(path, signature)
            is_jpeg = dataset.driver == "JPEG" or dataset.compression is Compression.jpeg
            tolerance, is_border = _JPEG_NOISE_LEVEL if is_jpeg else 0, np.zeros(shape, bool)
            for colour in _load_border_colours(path, signature, white_level):
                is_border |= compute_border_mask(dataset, bands, box, planes, colour, tolerance, white_level)
            if planes.dtype != np.uint8:
                planes = np.rint(planes * np.float32(255 / white_level)).clip(0, 255)
            if dataset.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE"):
                planes = 255 - planes
    except RasterioError as error:
        cause = error.__cause__ or error
        raise UnreadableImageError(f"damaged or cut short; copy it again ({cause})") from error
    pixels = cv2.merge(list(planes.astype(np.uint8, copy=False)))
    # Black is nodata even where it does not reach the raster's edge.
    is_imagery = (planes.max(axis=0) > tolerance) & ~is_border
    # An alpha band is authoritative, whereas a nodata value may also match valid pixels.
    valid = fill_mask_holes(is_imagery) & declared_mask if has_alpha else fill_mask_holes(is_imagery & declared_mask)
    if is_jpeg and not has_alpha and not valid.all():
        # JPEG compression tints the blocks that the border crosses, which could be detected as sealant.
        erosion_radius_px = math.ceil(_JPEG_BLOCK_PX * shape[1] / box.width)
        valid = cv2.erode(valid.view(np.uint8), np.ones((2 * erosion_radius_px + 1,) * 2, np.uint8)) > 0
    return pixels, None if valid.all() else valid


def _select_colour_bands(interpretations: tuple[ColorInterp, ...]) -> list[int]:
    if set(_RGB_BANDS) <= set(interpretations):
        return [interpretations.index(colour) + 1 for colour in _RGB_BANDS]
    return [1, 2, 3] if len(interpretations) >= 3 else [1, 1, 1]


@lru_cache(maxsize=8)
def _load_border_colours(path: Path, signature: str, white_level: float) -> set[Colour]:
    """Return the border colours other than black. `signature` invalidates the cache when the file changes."""
    with _open_raster(path) as dataset:
        return find_border_colours(dataset, _select_colour_bands(dataset.colorinterp), white_level) - {(0, 0, 0)}


@lru_cache(maxsize=8)
def _estimate_white_level(path: Path, signature: str) -> float:
    """Return one white level for all windows of a 16-bit file, which often uses only 8 to 14 bits."""
    with _open_raster(path) as dataset:
        if bits := dataset.tags(1, "IMAGE_STRUCTURE").get("NBITS"):
            return float(2 ** int(bits) - 1)
        shape = (3, min(dataset.height, _SAMPLE_ROWS), min(dataset.width, _SAMPLE_COLUMNS))
        values = dataset.read(_select_colour_bands(dataset.colorinterp), out_shape=shape, masked=True)
    unsaturated = np.ma.masked_outside(values, 1, _UINT16_MAX - 1).compressed()  # borders are black or white
    brightest = np.percentile(unsaturated, 99.9) if len(unsaturated) else _UINT16_MAX
    # Sensors have an even number of bits, and dark asphalt may not reach the top one.
    return float(next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if brightest < 2**bits))
