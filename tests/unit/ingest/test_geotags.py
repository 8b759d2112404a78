"""GPS status and conflicting positions in EXIF and XMP."""

import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from pavescout.ingest.metadata import read_metadata


def write_and_read_geotag(path, make, xmp="", status="A"):
    exif = Image.Exif()
    exif[Base.Make] = make
    exif[IFD.GPSInfo] = {
        GPS.GPSLatitude: (45.0, 0.0, 3.61),
        GPS.GPSLongitude: (7.0, 0.0, 7.21),
        GPS.GPSAltitude: 250.0,
        GPS.GPSStatus: status,
    }
    Image.new("RGB", (64, 48)).save(path, exif=exif, xmp=xmp.encode())
    return read_metadata(path).geotag


def test_void_gps_status_is_accepted_only_from_dji(tmp_path):
    assert write_and_read_geotag(tmp_path / "a.jpg", "DJI", status="V").latitude == pytest.approx(45.001)
    assert write_and_read_geotag(tmp_path / "b.jpg", "Panasonic", status="V") is None


@pytest.mark.parametrize(("xmp_latitude", "expected"), [(45.001004, (45.001004, 240)), (45.00102, (45.00100278, 250))])
def test_exif_position_overrides_xmp_that_differs_beyond_rounding(tmp_path, xmp_latitude, expected):
    xmp = f'<a drone-dji:GpsLatitude="{xmp_latitude}" drone-dji:GpsLongitude="7.002003"'
    geotag = write_and_read_geotag(tmp_path / "a.jpg", "DJI", xmp + ' drone-dji:AbsoluteAltitude="240"/>')
    assert (geotag.latitude, geotag.altitude_m) == pytest.approx(expected, abs=1e-8)
