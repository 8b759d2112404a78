"""The wording of a PCI and its distresses, shared by the terminal, the page and the PDF."""

from pavescout.pci.scores import SectionScore
from pavescout.pci.section import round_pci
from pavescout.pci.section_estimate import Condition
from pavescout.report.properties import build_pci_properties

UPPER_BOUND_NOTE = (
    "A PCI from imagery alone is an upper bound, because imagery does not show raveling, rutting and most other "
    "distresses. Walking a random sample of the units corrects it."
)


def build_pci_wording(condition: Condition | None) -> dict[str, str]:
    """Return `pci_text`, `range_text` and `rating_text`. Each is empty where it does not apply."""
    if condition is None:
        return dict.fromkeys(("pci_text", "range_text", "rating_text"), "")
    # The whole numbers derive from the exported values, so that no output rounds differently.
    properties = build_pci_properties(condition)
    pci, low, high = (round_pci(properties[name]) for name in ("pci", "pci_low", "pci_high"))
    is_upper_bound = condition.is_upper_bound
    range_text = f"95 % interval {low} to {high}" if condition.margin else f"{low} to {high} by severity"
    if is_upper_bound:
        range_text = f"the bound may be {low} to {high}"
    return {
        "pci_text": f"at most {pci}" if is_upper_bound else str(pci),
        "range_text": range_text if low < high else "",
        "rating_text": f"{properties['rating']} at best" if is_upper_bound else properties["rating"],
    }


def describe_condition(condition: Condition) -> str:
    """Return text such as "PCI at most 96, Good at best" or "PCI 74 (95 % interval 69 to 79), Satisfactory"."""
    wording = build_pci_wording(condition)
    range_text = wording["range_text"] and f" ({wording['range_text']})"
    return f"PCI {wording['pci_text']}{range_text}, {wording['rating_text']}"


def describe_section_basis(section: SectionScore) -> str:
    """Return the evidence for the PCI of `section`, such as "imagery and 3 of 12 units walked"."""
    has_imagery = any(score.imagery_estimate for score in section.units)
    if not (walked_count := sum(score.inspection is not None for score in section.units)):
        return "imagery only" if has_imagery else ""
    text = f"{walked_count} of {len(section.units)} units walked" if len(section.units) > 1 else "its one unit walked"
    if additional_count := walked_count - len(section.random_units):
        text += f" ({additional_count} additional)"
    return f"imagery and {text}" if has_imagery else text


def format_distress_name(name: str) -> str:
    """Return the name of a deduct chart as a label, such as "Alligator cracking"."""
    return name.replace("_", " ").capitalize()
