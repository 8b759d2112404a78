"""Read camera intrinsics from a photo's tags, which describe the image before any resizing or cropping."""

import math

from pavescout.geometry.intrinsics import NO_DISTORTION, CameraIntrinsics, Distortion
from pavescout.ingest.exif import PhotoTags

ImageSize = tuple[int, int]

_FULL_FRAME_DIAGONAL_MM = 43.27
_MM_PER_RESOLUTION_UNIT = {2.0: 25.4, 3.0: 10.0, 4.0: 1.0}
_MAX_PRINCIPAL_POINT_OFFSET_FRACTION = 0.06
_MAX_FOCAL_MISMATCH_FRACTION = 0.15


def read_native_intrinsics(tags: PhotoTags, size: ImageSize) -> CameraIntrinsics | None:
    """Return the intrinsics at the camera's native size. `fit_to_size` adapts them to the file's `size`."""
    exif_size = _read_exif_size(tags, size)
    if calibrated := _read_factory_calibration(tags, exif_size, size):
        return calibrated
    approximate = _estimate_from_35mm_equivalent(tags, exif_size)
    exif_focal_px = (tags.get_number("FocalLength") or 0) * _read_pixels_per_mm(tags)
    focal_px = tags.get_number("drone-dji:CalibratedFocalLength") or exif_focal_px
    nominal = CameraIntrinsics.from_focal_length(*exif_size, focal_px) if focal_px > 0 else None
    # These focal lengths are in pixels of an unstated image size, and an editor may have changed the EXIF size.
    for intrinsics in (_read_dji_calibration(tags, exif_size), nominal):
        if intrinsics and (not approximate or abs(intrinsics.fx / approximate.fx - 1) < _MAX_FOCAL_MISMATCH_FRACTION):
            return intrinsics
    return approximate


def _read_exif_size(tags: PhotoTags, size: ImageSize) -> ImageSize:
    width, height = (int(tags.get_number(f"ExifImage{side}") or 0) for side in ("Width", "Height"))
    if width < 1 or (height < 1 and width == size[0]):
        return size
    if height > width and size[0] > size[1] and tags.is_transposed:  # EXIF may give the stored or the displayed size
        return height, width
    return width, height if height > 0 else math.ceil(width * min(size) / max(size))


def _read_factory_calibration(tags: PhotoTags, exif_size: ImageSize, size: ImageSize) -> CameraIntrinsics | None:
    """Return the factory calibration, if any. The image size that it refers to is inferred from its optical centre."""
    pixels_per_mm = _read_pixels_per_mm(tags)
    distortion = NO_DISTORTION
    if centre := tags.get_structure_numbers("drone-skydio:CalibratedOpticalCenter", "X", "Y"):
        focal = tags.get_structure_numbers("drone-skydio:CalibratedFocalLength", "X", "Y")
        distortion = _to_opencv_distortion(tags.get_numbers("drone-skydio:DewarpData"))
    elif pixels_per_mm and (focal_mm := tags.get_number("Camera:PerspectiveFocalLength")):
        is_in_pixels = tags.get_text("Camera:PerspectiveFocalLengthUnits") == "px"
        focal = [focal_mm * (1 if is_in_pixels else pixels_per_mm)] * 2
        centre = [mm * pixels_per_mm for mm in tags.get_numbers("Camera:PrincipalPoint")]
        distortion = _to_opencv_distortion(tags.get_numbers("Camera:PerspectiveDistortion"))
    else:
        centre = [tags.get_number(f"drone-dji:CalibratedOpticalCenter{axis}") or 0 for axis in "XY"]
        focal = [tags.get_number("drone-dji:CalibratedFocalLength") or 0] * 2
    if len(centre) != 2 or min(centre) < 1:
        return None
    width, height = (_infer_side_length(offset, sides) for offset, *sides in zip(centre, exif_size, size, strict=True))
    if dji_calibration := _read_dji_calibration(tags, (width, height)):
        return dji_calibration
    if not focal or min(focal) <= 0:
        return None
    # Some manufacturers put the origin at the first pixel's corner, and others at its centre.
    cx, cy = (offset - 0.5 * (2 * offset == side) for offset, side in zip(centre, (width, height), strict=True))
    return CameraIntrinsics(width, height, focal[0], focal[1], cx, cy, distortion)


def _infer_side_length(centre_px: float, candidates: list[int]) -> int:
    matches = (side for side in candidates if abs(2 * centre_px / side - 1) < _MAX_PRINCIPAL_POINT_OFFSET_FRACTION)
    return next(matches, round(2 * centre_px))


def _read_dji_calibration(tags: PhotoTags, size: ImageSize) -> CameraIntrinsics | None:
    """Return DJI's calibration, or None if it is absent or the camera has already undistorted the image."""
    coefficients = tags.get_numbers("drone-dji:DewarpData")
    if len(coefficients) != 9 or min(coefficients[:2]) <= 0 or tags.get_number("drone-dji:DewarpFlag") == 1:
        return None
    fx, fy, dx, dy, k1, k2, p1, p2, k3 = coefficients
    return CameraIntrinsics(*size, fx, fy, (size[0] - 1) / 2 + dx, (size[1] - 1) / 2 + dy, (k1, k2, p1, p2, k3))


def _to_opencv_distortion(coefficients: list[float]) -> Distortion:
    k1, k2, k3, p1, p2 = (*coefficients, *NO_DISTORTION)[:5]
    return k1, k2, p1, p2, k3


def _read_pixels_per_mm(tags: PhotoTags) -> float:
    unit_mm = _MM_PER_RESOLUTION_UNIT.get(tags.get_number("FocalPlaneResolutionUnit") or 2, math.inf)
    return (tags.get_number("FocalPlaneXResolution") or 0) / unit_mm


def _estimate_from_35mm_equivalent(tags: PhotoTags, size: ImageSize) -> CameraIntrinsics | None:
    """Estimate from the 35 mm equivalent focal length, which refers to the full sensor's diagonal even at 16:9."""
    equivalent_mm = tags.get_number("FocalLengthIn35mmFilm") or 0
    if equivalent_mm <= 0:
        return None
    long_px, short_px = max(size), float(min(size))
    if long_px / short_px > 1.7:
        crop_factor = equivalent_mm / (tags.get_number("FocalLength") or equivalent_mm)
        # Full-frame, APS-C and one-inch sensors are 3:2. The others are 4:3.
        short_px = long_px * (2 / 3 if crop_factor < 1.8 or 2.6 < crop_factor < 2.8 else 3 / 4)
    focal_px = equivalent_mm / _FULL_FRAME_DIAGONAL_MM * math.hypot(long_px, short_px)
    return CameraIntrinsics.from_focal_length(*size, focal_px)
