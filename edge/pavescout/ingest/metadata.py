"""Reading of a photo's size, time, intrinsics and geotag from its header, without decoding pixels."""

import re
import struct
import warnings
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from PIL import Image as Pillow
from PIL import TiffImagePlugin, UnidentifiedImageError

from pavescout.errors import UnreadableImageError
from pavescout.geometry.intrinsics import CameraIntrinsics
from pavescout.geometry.pose import FLIGHT_YAW_SOURCE, Pose
from pavescout.ingest.exif import PhotoTags
from pavescout.ingest.intrinsics import read_native_intrinsics
from pavescout.ingest.photos import MAX_PHOTO_BYTES, MAX_PHOTO_PX, has_end_marker
from pavescout.ingest.vendors import Geotag, get_non_colour_reason, read_geotag
from pavescout.storage.records.images import CameraTime

_OVERSIZE_REMEDY = "give a mosaic as a GeoTIFF with a CRS"
_ORIENTATION_ROTATED_180, _MIRRORED_ORIENTATIONS = 3, (2, 4)
_FILENAME_TIME_PATTERN = re.compile(
    r"(?<!\d)(20\d\d)-?(\d\d)-?(\d\d)[T_ -]?(\d\d)[_.-]?(\d\d)[_.-]?(\d\d)[_.-]?(\d{1,6})?(Z)?"
)


@dataclass(frozen=True)
class PhotoMetadata:
    width: int
    height: int
    camera_time: CameraTime | None
    intrinsics: CameraIntrinsics | None
    geotag: Geotag | None
    non_colour_reason: str | None  # the rejection reason of a thermal or multispectral image
    is_mirrored: bool
    is_rotated: bool  # whether the pixels are known to be rotated relative to the sensor
    is_possibly_rotated: bool
    is_digitally_zoomed: bool  # only some cameras include digital zoom in the recorded focal length

    @property
    def missing_pose_component(self) -> str | None:
        """A description of the first pose component that the tags lack, or None."""
        if self.geotag is None:
            return "position"
        if self.geotag.height_m is None:
            return "height above the ground"
        if self.geotag.rotation is None:
            return "heading"
        if self.is_possibly_rotated:
            return "sure heading, since it is marked as rotated"
        return "sure scale, since it was zoomed digitally" if self.is_digitally_zoomed else None

    @property
    def pose(self) -> Pose | None:
        tag = self.geotag
        if self.missing_pose_component or tag is None or tag.height_m is None or tag.rotation is None:
            return None
        source = FLIGHT_YAW_SOURCE if tag.is_tilt_assumed else "exif"
        return tag.to_pose(tag.height_m, tag.rotation, source)


class _TiffPhoto(TiffImagePlugin.TiffImageFile):
    """Accepts an XMP tag of type ASCII, for which Pillow raises TypeError while it opens the file."""

    def getexif(self) -> Pillow.Exif:
        if isinstance(xmp := self.info.get("xmp"), str):
            self.info["xmp"] = xmp.encode("latin-1")
        return super().getexif()


def read_metadata(path: Path, name: str | None = None) -> PhotoMetadata:
    """Read the header of `path`. `name` is the original file name, if `path` is a copy."""
    name = name or path.name
    (width, height), tags = _read_header(path)
    native_intrinsics = read_native_intrinsics(tags, (width, height))
    orientation = tags.get_number("Orientation")
    # Sensors are wider than tall. An editor may rotate the pixels, the orientation tag, or both.
    native_width, native_height = (native_intrinsics.width, native_intrinsics.height) if native_intrinsics else (0, 0)
    is_rotated = height > width and native_width > native_height
    was_portrait = height > width or native_height > native_width
    is_ambiguous = orientation == _ORIENTATION_ROTATED_180 or (width == height and tags.is_transposed)
    is_possibly_rotated = was_portrait or is_ambiguous
    adapt_intrinsics = CameraIntrinsics.to_rotation_invariant if is_possibly_rotated else CameraIntrinsics.fit_to_size
    return PhotoMetadata(
        width,
        height,
        camera_time=_read_exif_time(tags) or parse_filename_time(Path(name).stem),
        intrinsics=native_intrinsics and adapt_intrinsics(native_intrinsics, width, height),
        geotag=read_geotag(tags),
        non_colour_reason=get_non_colour_reason(tags, name, (width, height)),
        is_mirrored=orientation in _MIRRORED_ORIENTATIONS,
        is_rotated=is_rotated,
        is_possibly_rotated=is_possibly_rotated,
        is_digitally_zoomed=(tags.get_number("DigitalZoomRatio") or 1) > 1.05,
    )


def _read_header(path: Path) -> tuple[tuple[int, int], PhotoTags]:
    """Return the size of the decoded pixels, as (width, height), and the tags."""
    try:
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.simplefilter("ignore")  # Pillow warns about size, which is checked below, and unused tags.
            if path.stat().st_size > MAX_PHOTO_BYTES:
                limit = f"{MAX_PHOTO_BYTES // 10**6} MB"
                raise UnreadableImageError(f"over the limit of {limit} for a photo; {_OVERSIZE_REMEDY}")
            is_tiff = file.read(4) in TiffImagePlugin.PREFIXES
            file.seek(0)
            photo = _TiffPhoto(file) if is_tiff else Pillow.open(file, formats=("JPEG", "PNG"))
            width, height = photo.size
            if width * height > MAX_PHOTO_PX:
                raise Pillow.DecompressionBombError
            if is_tiff:
                exif = photo.getexif()
            elif has_end_marker(file):
                exif = Pillow.Exif()
                exif.load(photo.info.get("exif", b""))
            else:
                raise UnreadableImageError("cut short; copy it again")
            # Pillow gives the XMP of a PNG text chunk as a string, under the chunk's keyword.
            xmp = photo.info.get("XML:com.adobe.xmp") or bytes(photo.info.get("xmp", b"")).decode("latin-1")
            tags = PhotoTags(exif, xmp)
    except Pillow.DecompressionBombError as error:
        limit = f"{MAX_PHOTO_PX // 10**6} megapixels"
        raise UnreadableImageError(f"over the limit of {limit} for a photo; {_OVERSIZE_REMEDY}") from error
    except UnidentifiedImageError as error:
        raise UnreadableImageError("not a JPEG, PNG or TIFF image; copy it again") from error
    except (OSError, SyntaxError, ValueError, TypeError, LookupError, struct.error) as error:
        raise UnreadableImageError(f"damaged or cut short; copy it again ({error})") from error
    if height > width and not is_tiff and tags.is_transposed:
        return (height, width), tags
    return (width, height), tags


def parse_filename_time(stem: str) -> CameraTime | None:
    match = _FILENAME_TIME_PATTERN.search(stem)
    if not match:
        return None
    *date_time_parts, fraction, utc_suffix = match.groups()
    # Without a Z, the digits after the seconds are as likely to be a frame counter.
    fraction, zone = (fraction, "+00:00") if utc_suffix else (None, None)
    return _parse_camera_time("".join(date_time_parts), fraction, zone)


def _read_exif_time(tags: PhotoTags) -> CameraTime | None:
    date_time, fraction, zone = (tags.get_text(f"{name}TimeOriginal") for name in ("Date", "Subsec", "Offset"))
    return _parse_camera_time(re.sub(r"\D", "", date_time)[:14], fraction, zone.strip(": "))


def _parse_camera_time(digits: str, fraction: str | None, zone: str | None) -> CameraTime | None:
    try:
        timestamp = datetime.strptime(digits + (zone or "Z"), "%Y%m%d%H%M%S%z")
    except ValueError:
        return None
    has_subseconds = bool(fraction and fraction.isdecimal())
    seconds = timestamp.astimezone(UTC).timestamp() + (float(f"0.{fraction}") if has_subseconds else 0)
    return CameraTime(seconds, has_subseconds, has_time_zone=bool(zone))
