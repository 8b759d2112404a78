"""Parses distress and severity names, including their common synonyms."""

import difflib
import re
from functools import cache, lru_cache

from pavescout.ingest.tables import to_snake_case
from pavescout.ingest.vocabulary import normalise_tokens, tokenise_text
from pavescout.storage.records.pci import ChartSet, DistressSeverity

_MIN_PREFIX_LENGTH = 3
# Data frames write code 48 as 48.0.
_NUMBER_PATTERN = re.compile(r"^(?:no)?\W{0,3}(\d{1,3})(?:[.,]0+)?(?!\d)|(?<!\d)(\d{1,3})\W{0,3}$", re.IGNORECASE)
_LINEAR_CRACK_SYNONYMS = ("lt", "ltc", "ltd", "linear", "longitudinal", "transverse", "l t", "l t diagonal")
_DISTRESS_SYNONYMS = {
    "alkali_silica_reaction": ("asr", "alkali silica reaction asr"),
    "alligator_cracking": ("fatigue", "alligator fatigue", "crocodile"),
    "bleeding": ("flushing", "bleeding flushing"),
    "blowup": ("blow up", "blowup buckling", "blow up buckling", "buckling"),
    "bumps_and_sags": ("bump", "sag"),
    "divided_slab": ("shattered slab",),
    "durability_cracking": ("d", "durability d"),
    "faulting": ("settlement", "settlement faulting"),
    "jet_blast_erosion": ("jet blast",),
    "joint_reflection_cracking": (
        "reflection",
        "joint reflection pcc",
        "joint reflection pcc l t",
        "joint reflection l t pcc slab",
    ),
    "joint_seal_damage": ("joint seal",),
    "lane_shoulder_drop_off": ("lane shoulder", "lane shoulder drop", "lane shoulder dropoff", "shoulder drop off"),
    "linear_cracking": (*_LINEAR_CRACK_SYNONYMS, "diagonal", "linear l t diagonal"),
    "longitudinal_transverse_cracking": (
        *_LINEAR_CRACK_SYNONYMS,
        "l t non pcc joint reflection",
        "l t non pcc slab joint reflection",
    ),
    "oil_spillage": ("fuel spillage",),
    "patching": ("patching utility cut", "utility cut"),
    "patching_large": ("patching large utility cut", "patching large over 5 ft 2 utility cut"),
    "patching_small": ("patching small less than 5 ft 2",),
    "polished_aggregate": ("polishing",),
    "popouts": ("pop out",),
    "potholes": ("pot hole",),
    "punchout": ("punch out",),
    "raveling": ("weathering raveling",),
    "scaling": ("scaling map crazing", "scaling crazing", "scaling map", "map", "crazing"),
    "shattered_slab": ("shattered slab intersecting", "divided slab"),
    "shoving": ("shoving pcc", "shoving asphalt pavement pcc slab"),
    "spalling_joint": ("spalling l t joint",),
    "weathering": ("weathering surface wear",),
}
_SEVERITY_SYNONYMS: dict[DistressSeverity, tuple[str, ...]] = {
    "low": ("l", "lo", "low", "1"),
    "medium": ("m", "med", "medium", "mod", "moderate", "2"),
    "high": ("h", "hi", "high", "3"),
    "none": ("", "n", "n a", "na", "none"),
}


def parse_distress(text: str, charts: ChartSet) -> str | None:
    """Return the distress in `charts` that `text` identifies by name, PAVER code or both; otherwise None.

    Beside a name, a number that is not a code in `charts` is ignored, since forms have their own numbering.
    """
    names_by_code = {chart.code: name for name, chart in charts.distresses.items()}
    if name := _match_distress_name(text, tuple(charts.distresses)):
        return name
    number, words = _split_number(text)
    if number is None:
        return None
    if not tokenise_text(words):
        return names_by_code.get(number)
    name = _match_distress_name(words, tuple(charts.distresses))
    return name if names_by_code.get(number, name) == name else None


def describe_unknown_distress(text: str, charts: ChartSet) -> str:
    """Return the cause and the remedy for a `text` that `parse_distress` rejects."""
    names_by_code = {chart.code: name for name, chart in charts.distresses.items() if chart.code}
    number, words = _split_number(text)
    if number is not None and not tokenise_text(words):
        return (
            f"{text!r} has no curve, because it is not one of PAVER's codes for this standard and surface, "
            f"{min(names_by_code)} to {max(names_by_code)}. Write the distress's name"
        )
    if number in names_by_code and (name := _match_distress_name(words, tuple(charts.distresses))):
        return (
            f"{text!r} names {name}, but PAVER's code {number} is {names_by_code[number]}. Correct or delete the number"
        )
    close_matches = difflib.get_close_matches(to_snake_case(words), charts.distresses, cutoff=0.7)
    return (
        f"{text!r} has no curve for this standard and surface. Give its curve with --curves, "
        f"or write one of: {', '.join(close_matches or charts.distresses)}"
    )


def _split_number(text: str) -> tuple[int | None, str]:
    """Return the number at the start or end of `text`, if any, and the remaining text."""
    match = _NUMBER_PATTERN.search(text)
    return (int(match[1] or match[2]), text[: match.start()] + text[match.end() :]) if match else (None, text)


@lru_cache(4096)
def _match_distress_name(text: str, names: tuple[str, ...]) -> str | None:
    """Return the one of `names` that `text` spells. A word may be truncated to a prefix that is unambiguous."""
    names_by_spelling = {
        normalise_tokens(spelling): name
        for name in reversed(names)
        for spelling in (name, *_DISTRESS_SYNONYMS.get(name, ()))
    }
    tokens, vocabulary = normalise_tokens(text), frozenset[str]().union(*names_by_spelling)

    def expand_token(token: str) -> str:
        words = [word for word in vocabulary if word.startswith(token)]
        return words[0] if len(words) == 1 and len(token) >= _MIN_PREFIX_LENGTH else token

    return names_by_spelling.get(tokens) or names_by_spelling.get(frozenset(map(expand_token, tokens)))


@cache
def parse_severity(text: str) -> DistressSeverity | None:
    normalised = " ".join(token for token in tokenise_text(text) if token != "severity")
    return next((severity for severity, spellings in _SEVERITY_SYNONYMS.items() if normalised in spellings), None)
