"""Vendor-specific position and attitude tags. docs/processing.md lists the sources."""

import re
from dataclasses import dataclass

from scipy.spatial.transform import Rotation

from pavescout.geometry.pose import DEFAULT_GNSS_ACCURACY_M, Pose, make_rotation, to_quaternion
from pavescout.ingest.exif import PhotoTags

_MIN_RELATIVE_HEIGHT_M = -1.5
_XMP_ROUNDING_DEG = 1e-7
_THERMAL_KEYWORD_PATTERN = re.compile(r"infrared|thermal|lwir|whitehot|blackhot|ironred", re.IGNORECASE)
_THERMAL_FILENAME_PATTERN = re.compile(r"(^|/)(DJI_[^/]*_(T|R|THRM)|IRX_\d+)\.\w+$", re.IGNORECASE)
_THERMAL_MODEL_PATTERN = re.compile(r"\dT\b|XT|Boson|FLIR|thermal", re.IGNORECASE)
_THERMAL_SIZES_PX = {(336, 256), (640, 512), (1280, 1024)}
_MAX_THERMAL_F_NUMBER = 1.3


@dataclass(frozen=True)
class Geotag:
    """A position, and the other pose components that the photo records."""

    longitude: float
    latitude: float
    accuracy_m: float
    altitude_m: float | None
    height_m: float | None
    rotation: Rotation | None
    is_tilt_assumed: bool = False  # whether `rotation` looks straight down only because no gimbal pitch is recorded

    def to_pose(self, height_m: float, rotation: Rotation, source: str) -> Pose:
        position = self.longitude, self.latitude, height_m
        return Pose(*position, to_quaternion(rotation), self.accuracy_m, source, self.altitude_m)


def read_geotag(tags: PhotoTags) -> Geotag | None:
    longitude, latitude, altitude_m = _read_position(tags)
    # DJI writes the status "void" with valid coordinates. For other vendors it means no fix.
    is_dji = tags.get_text("Make").upper().startswith("DJI") or tags.get_text("drone-dji:RelativeAltitude")
    is_fix_missing = (tags.get_text("GPSStatus") == "V" and not is_dji) or not (latitude or longitude)
    if is_fix_missing or abs(latitude) > 90 or abs(longitude) > 180:
        return None
    accuracy_m = (
        max(_read_dji_number(tags, "RtkStdLon") or 0, _read_dji_number(tags, "RtkStdLat") or 0)
        or tags.get_number("Camera:GPSXYAccuracy", "GPSHPositioningError")
        or DEFAULT_GNSS_ACCURACY_M
    )
    rotation = _read_rotation(tags)
    is_tilt_assumed = rotation is not None and _is_gimbal_unrecorded(tags)
    return Geotag(longitude, latitude, abs(accuracy_m), altitude_m, _read_height_m(tags), rotation, is_tilt_assumed)


def _read_position(tags: PhotoTags) -> tuple[float, float, float | None]:
    """Return longitude, latitude and altitude. Prefer DJI's more precise XMP, unless a PPK tool rewrote the EXIF."""
    names = "GPSLongitude", "GPSLatitude"
    exif = [_read_gps_degrees(tags, name) for name in names]
    # Some firmware misspells the longitude.
    xmp = [_read_dji_number(tags, "GpsLongitude", "GpsLongtitude"), _read_dji_number(tags, "GpsLatitude")]
    is_rewritten = all(exif) and any(
        original and abs(value - original) > _compute_resolution_deg(tags, name) + _XMP_ROUNDING_DEG
        for name, value, original in zip(names, exif, xmp, strict=True)
    )
    altitudes = [_read_dji_number(tags, "AbsoluteAltitude"), _read_exif_altitude(tags)]
    if is_rewritten:
        xmp, altitudes = [None, None], altitudes[::-1]
    altitude_m = next((altitude for altitude in altitudes if altitude is not None), None)
    return xmp[0] or exif[0], xmp[1] or exif[1], altitude_m


def _compute_resolution_deg(tags: PhotoTags, name: str) -> float:
    """Return the resolution of the EXIF angle `name`, from its degree, minute and second denominators."""
    denominators = tags.get_denominators(name)[:3]
    steps = [1 / denominator / 60**index for index, denominator in enumerate(denominators)]
    return float(min(steps, default=1))


def _is_gimbal_unrecorded(tags: PhotoTags) -> bool:
    """The Mini 2 and Mini 3 write 0.00 for all three gimbal angles, wherever the camera points."""
    yaw, pitch, roll = (_read_dji_number(tags, f"Gimbal{axis}Degree") for axis in ("Yaw", "Pitch", "Roll"))
    if yaw is None and pitch is None:
        return _read_dji_number(tags, "FlightYawDegree") is not None
    return pitch == 0 and not (yaw or roll)


def get_non_colour_reason(tags: PhotoTags, name: str, size: tuple[int, int]) -> str | None:
    """Return the rejection reason of a thermal or multispectral image, which shares a colour photo's pose."""
    bands = tags.get_list("Camera:BandName") or tags.get_list("drone-dji:BandName")
    sources = [tags.get_text(tag) for tag in ("drone-dji:ImageSource", "drone-skydio:CameraSource")]
    has_thermal_aperture = 0 < (tags.get_number("FNumber") or 0) < _MAX_THERMAL_F_NUMBER
    is_thermal_camera = _THERMAL_MODEL_PATTERN.search(tags.get_text("Model")) or has_thermal_aperture
    sizes = {size, (tags.get_number("ExifImageWidth"), tags.get_number("ExifImageHeight"))}
    if (
        any(_THERMAL_KEYWORD_PATTERN.match(text) for text in (*sources, *bands, tags.get_text("ImageDescription")))
        or _THERMAL_FILENAME_PATTERN.search(name)
        or (is_thermal_camera and sizes & _THERMAL_SIZES_PX)
    ):
        return "a thermal image; only the colour camera's photos are measured"
    if len(bands) == 1 and bands[0].strip().lower() not in ("rgb", "panchro"):
        return "one band of a multispectral camera; only the colour camera's photos are measured"
    return None


def _read_dji_number(tags: PhotoTags, *names: str) -> float | None:
    """Read the first of the DJI tags `names`. Recent Autel firmware writes them with the prefix `drone`."""
    return tags.get_number(*(f"{prefix}:{name}" for name in names for prefix in ("drone-dji", "drone")))


def _read_gps_degrees(tags: PhotoTags, name: str) -> float:
    angle = sum(part / 60**index for index, part in enumerate(tags.get_numbers(name)[:3]))
    return float(-abs(angle) if tags.get_text(f"{name}Ref").upper()[:1] in ("S", "W") else angle)


def _read_exif_altitude(tags: PhotoTags) -> float | None:
    altitude = tags.get_number("GPSAltitude")
    return altitude and (-altitude if tags.get_text("GPSAltitudeRef") in ("\1", "1") else altitude)


def _read_height_m(tags: PhotoTags) -> float | None:
    """Return the height above take-off, or None if it is missing or too negative to be a height above ground."""
    heights = (
        _read_dji_number(tags, "RelativeAltitude"),
        tags.get_number("Camera:AboveGroundAltitude", "sensefly:Height"),
        *tags.get_structure_numbers("drone-skydio:CameraPositionFLU", "Z"),
    )
    height = next((height for height in heights if height is not None), None)
    return None if height is None or height < _MIN_RELATIVE_HEIGHT_M else height


def _read_rotation(tags: PhotoTags) -> Rotation | None:
    def read_angles(*names: str) -> list[float]:
        yaw, pitch, roll = (tags.get_number(name) for name in names)
        return [] if yaw is None or pitch is None else [yaw, pitch, roll or 0]

    if _is_gimbal_unrecorded(tags):
        yaw = _read_dji_number(tags, "FlightYawDegree")
        return None if yaw is None else make_rotation(yaw, -90, 0)
    if (yaw := _read_dji_number(tags, "GimbalYawDegree", "FlightYawDegree")) is not None:
        pitch = _read_dji_number(tags, "GimbalPitchDegree")
        return make_rotation(yaw, -90 if pitch is None else pitch, _read_dji_number(tags, "GimbalRollDegree") or 0)
    axes = ("Yaw", "Pitch", "Roll")
    parrot_gimbal = read_angles(*(f"drone-parrot:Camera{axis}Degree" for axis in axes))
    if gimbal := parrot_gimbal or tags.get_structure_numbers("drone-skydio:CameraOrientationNED", *axes):
        return make_rotation(*gimbal)
    airframe = read_angles("Camera:Yaw", "Camera:Pitch", "Camera:Roll")
    airframe = airframe or read_angles("sensefly:Heading", "sensefly:PitchAngle", "sensefly:RollAngle")
    if not airframe:
        return None
    # Some Autel cameras write gimbal angles in these tags. No Autel gimbal points backwards.
    if tags.get_text("Model") == "XL715" or ("autel" in tags.get_text("Make").lower() and airframe[1] < -5):
        return make_rotation(*airframe)
    # Otherwise they are the angles of an airframe with a nadir camera.
    return make_rotation(*airframe) * make_rotation(0, -90, 0)
