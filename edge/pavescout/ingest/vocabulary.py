"""Parse the names of PCI standards and surfaces in users' files."""

import re
from functools import cache
from unicodedata import normalize

from pavescout.settings import Standard, Surface

_STOP_WORDS = {"and", "or", "of", "by", "from", "crack", "cr", "crk", "crck", "cracking", "cracked"}
# Abbreviations and alternative spellings, many of them from PAVER.
_WORD_VARIANTS = {
    "aggregate": ("ag", "agg"),
    "block": ("blk",),
    "break": ("brk",),
    "corner": ("cnr",),
    "crossing": ("xing",),
    "damage": ("dmg",),
    "durability": ("durabil",),
    "faulting": ("fault",),
    "joint": ("jt", "jnt"),
    "large": ("lg", "lrg"),
    "longitudinal": ("l", "long"),
    "patching": ("patch", "patches"),
    "railroad": ("rr", "railway"),
    "raveling": ("ravel", "ravelling"),
    "reflection": ("ref", "reflective"),
    "rutting": ("rut",),
    "shattered": ("shat",),
    "shoulder": ("sh",),
    "small": ("sm",),
    "spalling": ("spall",),
    "spillage": ("spill",),
    "swell": ("swelling",),
    "transverse": ("t", "trans", "transversal"),
    "utility": ("ut", "util"),
    "weathering": ("weath", "wx", "wthr"),
}
_WORD_BY_VARIANT = {form: word for word, forms in _WORD_VARIANTS.items() for form in forms}
_STANDARD_KEYWORDS: dict[Standard, set[str]] = {
    "D5340": {"5340", "airfield", "airport"},
    "D6433": {"6433", "road", "street"},
}
# The codes are those of PAVER, ICAO and FAA airport data, and OpenStreetMap.
_SURFACE_KEYWORDS: dict[Surface, str] = {
    "asphalt": "asphalt asphaltic asp asph ac aac apc acp hma bit bitumen bituminous tar tarmac blacktop flexible",
    "concrete": "concrete con conc cement pcc pccp jpcp rigid",
}
_UNSPECIFIED_SURFACE_KEYWORDS = "paved hard sealed pem com composite unknown unk u n a na none null"
_UNPAVED_KEYWORDS = (
    "unpaved grass grs gre turf gravel grvl gvl dirt earth ground soil sand san clay cla compacted water"
)


def parse_standard(text: str) -> Standard | None:
    return next((name for name, words in _STANDARD_KEYWORDS.items() if words & normalise_tokens(text)), None)


def parse_surface(text: str) -> Surface | None:
    """Return the surface that `text` names, or None. Asphalt has precedence, since "asphalt concrete" is asphalt."""
    tokens = normalise_tokens(text)
    return next((name for name, words in _SURFACE_KEYWORDS.items() if normalise_tokens(words) & tokens), None)


def is_surface_unspecified(text: str) -> bool:
    """Return whether `text` is empty, or a value such as "paved" that is valid for both asphalt and concrete."""
    return set(tokenise_text(text)) <= set(_UNSPECIFIED_SURFACE_KEYWORDS.split())


def is_surface_unpaved(text: str) -> bool:
    return parse_surface(text) is None and bool(normalise_tokens(_UNPAVED_KEYWORDS) & normalise_tokens(text))


def tokenise_text(text: str) -> list[str]:
    """Split `text` into lower-case words and numbers, also at camel-case boundaries."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", normalize("NFKC", text))
    return re.findall(r"[^\W\d_]+|\d+", spaced.lower())


@cache
def normalise_tokens(text: str) -> frozenset[str]:
    """Return the set of words in `text`, singular, unabbreviated and without stop words."""
    stems = (word if word in _WORD_BY_VARIANT else re.sub(r"(?<=..)s$", "", word) for word in tokenise_text(text))
    return frozenset(_WORD_BY_VARIANT.get(word, word) for word in stems) - _STOP_WORDS
