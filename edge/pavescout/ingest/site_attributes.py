"""Parse the branch use and the slab size of a site file's feature."""

import re
from pathlib import Path

from pavescout.errors import PavescoutError
from pavescout.ingest.site_features import SiteFeature
from pavescout.ingest.site_lines import parse_length_m
from pavescout.ingest.vocabulary import tokenise_text

_MIN_SLAB_SIDE_M, _MAX_SLAB_SIDE_M = 1.0, 30.0
_MAX_UNITLESS_SLAB_SIDE_M = 9.9  # a larger number is more probably in feet
_NULL_VALUES = {"", "-", "0", "n/a", "na", "none", "null", "<null>", "unknown"}
_SIDE_SEPARATOR = re.compile(r"[x\u00d7*/;]|by|, |(?<=[\d.]) +(?=\d)")
_FEET_AND_INCHES = re.compile(r"(\d+) ?(?:['\u2019\u2032]|ft)[ -]*(\d+) ?(?:[\"\u201d\u2033]|in)")
_USE_ALIASES = {
    "runway": ("rw", "rwy"),
    "taxiway": ("tw", "twy", "taxilane"),
    "apron": ("ap", "ramp"),
    "roadway": ("road", "street"),
    "parking": ("carpark", "parkinglot"),
    "helipad": ("heliport",),
}


def parse_branch(feature: SiteFeature) -> str | None:
    text = feature.attributes["branch"]
    # "0" and "NA" are plausible branch identifiers.
    return None if text.lower() in _NULL_VALUES - {"0", "na"} else text


def parse_use(feature: SiteFeature) -> str | None:
    """Return the use in lower case, with a known abbreviation expanded. OpenStreetMap's `aeroway` is the fallback."""
    text = (feature.attributes["use"] or feature.attributes["aeroway"]).lower()
    word = "".join(tokenise_text(text)).removesuffix("s")
    uses = (use for use, aliases in _USE_ALIASES.items() if word in (use, *aliases))
    return None if text in _NULL_VALUES else next(uses, text)


def parse_slab_size_m(path: Path, feature: SiteFeature) -> tuple[float, float] | None:
    """Return the sides of a slab from text such as "5", "5 x 4,5 m" or "12'6\\" x 15'", or None if none is given."""
    attributes = {key: text for key, text in feature.attributes.items() if text.lower() not in _NULL_VALUES}
    if sides := [attributes[key] for key in ("slab_length", "slab_width") if key in attributes]:
        attributes.setdefault("slab_size", " x ".join(sides))
    for field, field_unit in (("slab_size_m", "m"), ("slab_size_ft", "ft"), ("slab_size", "")):
        if text := attributes.get(field):
            if sides_m := _parse_sides_m(text, field_unit, feature.is_crs_in_feet):
                return sides_m[0], sides_m[-1]
            raise PavescoutError(
                f"In {path}, the {field} of {feature.label} is {text}. Give one or two sides with their unit, "
                f"such as 5 m or 12.5 x 15 ft, each of {_MIN_SLAB_SIDE_M:g} to {_MAX_SLAB_SIDE_M:g} m."
            )
    return None


def _parse_sides_m(text: str, field_unit: str, is_crs_in_feet: bool) -> list[float] | None:
    text = _FEET_AND_INCHES.sub(lambda match: f"{int(match[1]) + int(match[2]) / 12}ft", text.lower().strip("[]() "))
    parts = [part.strip(" .") for part in _SIDE_SEPARATOR.split(text)]
    unit = re.sub(r"^[\d., ]*", "", parts[-1]) or field_unit  # the last side's unit applies to both
    if len(parts) > 2 or (is_crs_in_feet and not unit):
        return None
    max_side_m = _MAX_SLAB_SIDE_M if unit else _MAX_UNITLESS_SLAB_SIDE_M
    sides_m = [parse_length_m(part, unit or "m") or 0.0 for part in parts]
    return sides_m if all(_MIN_SLAB_SIDE_M <= side_m <= max_side_m for side_m in sides_m) else None
