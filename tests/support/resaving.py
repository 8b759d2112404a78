"""Re-saves a simulated photo with another vendor's metadata, or as an image editor would."""

import warnings

import numpy as np
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from pavescout.geometry.pose import make_rotation
from pavescout.ingest.metadata import read_metadata

VENDORS = ("dji", "autel", "autel-xl715", "autel-max", "anafi", "skydio", "sensefly")
VENDORS_WITHOUT_POSE = ("sequoia", "sony")
SENSOR_WIDTH_MM = 13.2
# For each EXIF orientation, the inverse transform: applied to the stored pixels, it leaves the display unchanged.
ORIENTATION_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def format_xmp_attributes(prefix, **fields):
    return "".join(f'\n {prefix}:{name}="{value}"' for name, value in fields.items())


def format_xmp_elements(prefix, **fields):
    return "".join(f"\n <{prefix}:{name}>{value}</{prefix}:{name}>" for name, value in fields.items())


def build_xmp(vendor, pose, intrinsics):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # gimbal lock
        yaw, pitch, roll = pose.rotation.as_euler("ZYX", degrees=True)
    level_angles = (pose.rotation * make_rotation(0, 90, 0)).as_euler("ZYX", degrees=True)
    pix4d = dict(zip(("Yaw", "Pitch", "Roll"), level_angles, strict=True))
    gimbal = {"Yaw": yaw, "Pitch": pitch, "Roll": roll}
    height = {"AboveGroundAltitude": f"{round(pose.height_m * 65536)}/65536"}
    dji = {f"Gimbal{axis}Degree": angle for axis, angle in gimbal.items()}
    dji |= {"RelativeAltitude": f"{pose.height_m:+.3f}"}
    centre = {"CalibratedOpticalCenterX": intrinsics.width / 2, "CalibratedOpticalCenterY": intrinsics.height / 2}
    px_per_mm = intrinsics.width / SENSOR_WIDTH_MM
    calibration = {
        "PerspectiveFocalLength": intrinsics.fx / px_per_mm,
        "PrincipalPoint": f"{intrinsics.cx / px_per_mm},{intrinsics.cy / px_per_mm}",
    }
    structures = {
        "VehicleOrientationNED": {"Roll": 1, "Pitch": -7, "Yaw": 5},
        "CameraPositionNED": {"X": 0, "Y": 0, "Z": -pose.altitude_m},
        "CameraOrientationNED": gimbal,
        "CameraPositionFLU": {"X": 6, "Y": 1, "Z": pose.height_m},
        "CameraOrientationFLU": gimbal | {"Pitch": -pitch, "Yaw": 96},
        "CalibratedFocalLength": {"X": intrinsics.fx, "Y": intrinsics.fy},
        "CalibratedOpticalCenter": {"X": intrinsics.cx, "Y": intrinsics.cy},
    }
    skydio = {name: format_xmp_elements("drone-skydio", **fields) for name, fields in structures.items()}
    sensefly = dict(zip(("Heading", "PitchAngle", "RollAngle"), level_angles, strict=True))
    parrot = {f"Camera{axis}Degree": angle for axis, angle in gimbal.items()}
    attributes, elements = {
        "dji": (format_xmp_attributes("drone-dji", **dji, **centre, CalibratedFocalLength=intrinsics.fx), ""),
        "autel": (format_xmp_attributes("Camera", **pix4d, **height), ""),
        "autel-xl715": (format_xmp_attributes("Camera", **gimbal, **height), ""),
        "autel-max": (format_xmp_attributes("drone", **dji), ""),
        "anafi": ("", format_xmp_elements("drone-parrot", **parrot) + format_xmp_elements("Camera", **height)),
        "sequoia": (format_xmp_attributes("Camera", **pix4d, **calibration), ""),
        "skydio": ("", format_xmp_elements("drone-skydio", **skydio)),
        "sensefly": ("", format_xmp_elements("sensefly", **sensefly, Height=pose.height_m)),
        "sony": ("", ""),
    }[vendor]
    return f"<rdf:Description{attributes}>{elements}</rdf:Description>".encode()


def build_gps_tags(pose, is_below_sea_level):
    def convert_to_dms(angle):
        return float(int(abs(angle))), float(int(abs(angle) * 60 % 60)), abs(angle) * 3600 % 60

    return {
        GPS.GPSLatitudeRef: "NS"[pose.latitude < 0],
        GPS.GPSLatitude: convert_to_dms(pose.latitude),
        GPS.GPSLongitudeRef: "EW"[pose.longitude < 0],
        GPS.GPSLongitude: convert_to_dms(pose.longitude),
        GPS.GPSAltitudeRef: bytes([is_below_sea_level]),
        GPS.GPSAltitude: 700 - pose.altitude_m if is_below_sea_level else pose.altitude_m,
        GPS.GPSHPositioningError: pose.accuracy_m,
    }


def resave_photo(source, target, vendor="dji", transform=lambda photo: photo, orientation=1, is_below_sea_level=False):
    """Save `source` as `target` with the tags of `vendor`, which describe the photo before `transform`."""
    metadata = read_metadata(source)
    with Image.open(source) as photo:
        exif = Image.Exif()
        exif[Base.Make] = "Autel Robotics" if "autel" in vendor else vendor
        exif[Base.Orientation] = orientation
        exif[IFD.GPSInfo] = build_gps_tags(metadata.pose, is_below_sea_level)
        exif[IFD.Exif] = photo.getexif().get_ifd(IFD.Exif) | {Base.ExifImageHeight: photo.height}
        target.parent.mkdir(parents=True, exist_ok=True)
        xmp = build_xmp(vendor, metadata.pose, metadata.intrinsics)
        transform(photo).save(target, "JPEG", quality=97, exif=exif, xmp=xmp)
    return target


def make_resize_transform(scale):
    return lambda photo: photo.resize(tuple(np.rint(np.multiply(photo.size, scale)).astype(int)))


def make_crop_transform(width, height):
    def crop_photo(photo):
        left, top = (photo.width - width) // 2, (photo.height - height) // 2
        return photo.crop((left, top, left + width, top + height))

    return crop_photo


def make_orientation_transform(orientation):
    return lambda photo: photo.transpose(ORIENTATION_TRANSPOSES[orientation])
