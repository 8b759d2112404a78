"""Writing of small tagged photos and reading of their image records."""

from PIL import Image
from PIL.ExifTags import IFD, Base

from pavescout.ingest.image_records import build_image_record
from pavescout.settings import Settings


def read_image_record(path):
    return build_image_record(path, "id", path.name, Settings())


def write_tagged_photo(path, xmp="", size=(300, 200), root_tags=None, exif=None):
    tags = Image.Exif()
    tags.update(root_tags or {})
    tags[IFD.Exif] = exif or {Base.FocalLengthIn35mmFilm: 24}
    Image.new("RGB", size).save(path, exif=tags, xmp=xmp.encode())
    return path
