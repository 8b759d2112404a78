"""Describes an undo step in words."""

from collections import Counter

import msgspec

from pavescout.storage.records.corrections import Correction

_VERBS = {"accepted": "accepting", "rejected": "rejecting", "drawn": "drawing"}


def describe_step(corrections: list[Correction]) -> str | None:
    """Return a phrase that can follow "Undid", such as "rejecting 1 block area and 12 cracks"."""
    if not corrections:
        return None
    subject, edit = corrections[0].subject, corrections[0].edit
    if subject == "slab_grid":
        return "moving the slab grid"
    if subject == "pavement":
        return "marking a region as not pavement" if edit.verdict == "rejected" else "restoring a region as pavement"
    counts = Counter(map(_get_noun, corrections))
    findings = " and ".join(f"{count:,} {noun}{'s' if count > 1 else ''}" for noun, count in counts.items())
    fields = msgspec.structs.asdict(edit) | {
        "verdict": None,
        "damage_ratio": None,
        "wear": None if edit.damage_ratio is None else f"{100 * edit.damage_ratio:.0f} %",
    }
    changes = " and ".join(f"{name} to {value}" for name, value in fields.items() if value is not None)
    phrase = f"setting {changes} on" if changes and edit.verdict != "drawn" else _VERBS[edit.verdict]
    return f"{phrase} {findings}".replace("_", " ")


def _get_noun(correction: Correction) -> str:
    distress = correction.area.distress if correction.area else correction.edit.distress
    return f"{distress} {correction.subject}" if distress else correction.subject
