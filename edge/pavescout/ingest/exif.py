"""Access to a photo's EXIF and XMP tags by name."""

import math
import re
from typing import Any

from PIL import Image as Pillow
from PIL.ExifTags import GPSTAGS, IFD, TAGS

# XMP may hold each value as an attribute or as an element, and is often not well-formed XML.
_XMP_FIELD_PATTERN = re.compile(r"""[<\s]([\w-]+:\w+)\s*(?:=\s*["']|>)\s*([^"'<\s][^"'<]*)""")
_XMP_ITEM_PATTERN = re.compile(r"<rdf:li>([^<]*)")
_MAX_XMP_STRUCTURE_LENGTH = 1000
_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)


class PhotoTags:
    """EXIF's names are bare, such as `FocalLength`. XMP's have a prefix, such as `Camera:Yaw`."""

    def __init__(self, exif: Pillow.Exif, xmp: str) -> None:
        self._xmp = xmp
        self._values: dict[str, Any] = dict(_XMP_FIELD_PATTERN.findall(xmp))
        groups = (exif, TAGS), (exif.get_ifd(IFD.Exif), TAGS), (exif.get_ifd(IFD.GPSInfo), GPSTAGS)
        for group, names in groups:
            self._values |= {names[tag]: group[tag] for tag in group if tag in names}

    @property
    def is_transposed(self) -> bool:
        """Whether a viewer shows the stored rows as columns."""
        return self.get_number("Orientation") in _TRANSPOSED_ORIENTATIONS

    def get_text(self, name: str) -> str:
        value = self._values.get(name, "")
        return (value.decode("latin-1") if isinstance(value, bytes) else str(value)).strip("\0 ")

    def get_number(self, *names: str) -> float | None:
        """Return the value of the first of `names` that holds a valid number, or None."""
        numbers = (_parse_number(self._values.get(name)) for name in names)
        return next((number for number in numbers if number is not None), None)

    def get_numbers(self, name: str) -> list[float]:
        """Parse an EXIF list or comma-separated text. DJI prefixes its list with a date and a semicolon."""
        value = self._values.get(name, ())
        parts = value if isinstance(value, tuple) else str(value).rpartition(";")[2].split(",")
        return [_parse_number(part) or 0.0 for part in parts]

    def get_denominators(self, name: str) -> list[int]:
        """Return the denominators of an EXIF rational or list of rationals, which give the written precision."""
        value = self._values.get(name, ())
        parts = value if isinstance(value, tuple) else (value,)
        return [getattr(part, "denominator", 1) or 1 for part in parts]

    def get_structure_numbers(self, structure: str, *names: str) -> list[float]:
        """Return the numeric fields `names` of an XMP `structure`, or an empty list if any is missing."""
        prefix = structure.partition(":")[0]
        fields = dict(reversed(_XMP_FIELD_PATTERN.findall(self._get_element_content(structure))))
        numbers = [_parse_number(fields.get(f"{prefix}:{name}")) for name in names]
        valid_numbers = [number for number in numbers if number is not None]
        return valid_numbers if valid_numbers == numbers else []

    def get_list(self, name: str) -> list[str]:
        """Return the items of an XMP list, which may be written as comma-separated text."""
        text = self.get_text(name)
        return text.split(",") if text else _XMP_ITEM_PATTERN.findall(self._get_element_content(name))

    def _get_element_content(self, name: str) -> str:
        return self._xmp.partition(f"<{name}")[2][:_MAX_XMP_STRUCTURE_LENGTH].partition(f"</{name}")[0]


def _parse_number(value: Any) -> float | None:
    numerator, _, denominator = value.partition("/") if isinstance(value, str) else (value, "", "")
    try:
        number = float(numerator) / float(denominator or 1)
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    return number if math.isfinite(number) and abs(number) < 1e9 else None
