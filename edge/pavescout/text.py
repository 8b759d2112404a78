"""Sanitise user-supplied text for terminals, spreadsheets and XML."""

import re
from unicodedata import normalize

# Control characters, bidirectional overrides, and code points that are invalid in XML.
_UNPRINTABLE_PATTERN = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_FORMULA_PATTERN = re.compile(r"'*\s*[=+@-]")


def replace_unprintable(text: str) -> str:
    """Replace each unprintable character in `text` with U+FFFD."""
    return _UNPRINTABLE_PATTERN.sub("\ufffd", text)


def escape_csv_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if _FORMULA_PATTERN.match(text) else text


def unescape_csv_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA_PATTERN.match(text) else text


def normalise_text(text: str) -> str:
    """Collapse whitespace, compose accents as Windows does (NFC), and replace unprintable characters."""
    return replace_unprintable(" ".join(normalize("NFC", text).split()))


def format_names(names: list[str], max_count: int = 20) -> str:
    """Join the first `max_count` of `names` in sorted order, and count the others."""
    suffix = f" and {len(names) - max_count} more" if names[max_count:] else ""
    return ", ".join(sorted(names)[:max_count]) + suffix
