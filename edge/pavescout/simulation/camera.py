"""Writes a simulated photo with a camera's EXIF and XMP metadata."""

import warnings
from datetime import UTC, datetime
from pathlib import Path

from PIL import Image as Pillow
from PIL.ExifTags import IFD, Base

from pavescout.arrays import Pixels
from pavescout.geometry.intrinsics import CameraIntrinsics
from pavescout.geometry.pose import Pose

_SENSOR_WIDTH_MM = 13.2
_EXIF_UNIT_CENTIMETRES = 3


def save_photo(
    path: Path, pixels: Pixels, intrinsics: CameraIntrinsics, camera_time_s: float, pose: Pose | None
) -> None:
    """Write a JPEG timestamped `camera_time_s`. If `pose` is given, add DJI XMP geotags."""
    timestamp = datetime.fromtimestamp(round(camera_time_s, 3), UTC)
    exif = Pillow.Exif()
    exif[Base.Make], exif[Base.Model] = "pavescout", "simulated camera"
    exif[IFD.Exif] = {
        Base.DateTimeOriginal: timestamp.strftime("%Y:%m:%d %H:%M:%S"),
        Base.SubsecTimeOriginal: timestamp.strftime("%f")[:3],
        Base.FocalLength: intrinsics.fx / intrinsics.width * _SENSOR_WIDTH_MM,
        Base.FocalPlaneXResolution: intrinsics.width / _SENSOR_WIDTH_MM * 10,
        Base.FocalPlaneResolutionUnit: _EXIF_UNIT_CENTIMETRES,
        Base.ExifImageWidth: intrinsics.width,
    }
    Pillow.fromarray(pixels).save(path, quality=92, exif=exif, xmp=pose and _build_dji_xmp(intrinsics, pose))


def _build_dji_xmp(intrinsics: CameraIntrinsics, pose: Pose) -> bytes:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # at gimbal lock, the angles still describe the same rotation
        yaw, pitch, roll = pose.rotation.as_euler("ZYX", degrees=True)
    centre = (intrinsics.cx - (intrinsics.width - 1) / 2, intrinsics.cy - (intrinsics.height - 1) / 2)
    fields = {
        "GpsLatitude": f"{pose.latitude:.9f}",
        "GpsLongitude": f"{pose.longitude:.9f}",
        "AbsoluteAltitude": f"{pose.altitude_m or 0:+.3f}",
        "RelativeAltitude": f"{pose.height_m:+.3f}",
        "GimbalYawDegree": f"{yaw:+.3f}",
        "GimbalPitchDegree": f"{pitch:+.3f}",
        "GimbalRollDegree": f"{roll:+.3f}",
        "RtkStdLon": pose.accuracy_m,
        "DewarpData": ";" + ",".join(map(str, (intrinsics.fx, intrinsics.fy, *centre, *intrinsics.distortion))),
        "DewarpFlag": 0,
    }
    attributes = " ".join(f'drone-dji:{name}="{value}"' for name, value in fields.items())
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/" {attributes}/>'
        "</rdf:RDF></x:xmpmeta>"
    ).encode()
