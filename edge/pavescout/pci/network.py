"""Groups sections into branches and a network."""

from collections.abc import Sequence
from dataclasses import dataclass

from pavescout.pci.scores import SectionScore
from pavescout.pci.section_estimate import Condition, average_conditions


@dataclass(frozen=True)
class SectionGroup:
    """A branch, or the whole network."""

    name: str
    sections: Sequence[SectionScore]

    @property
    def use(self) -> str | None:
        uses = (section.pavement.section.use for section in self.sections)
        return ", ".join(dict.fromkeys(filter(None, uses))) or None

    @property
    def condition(self) -> Condition | None:
        """The mean PCI of the sections that have one, weighted by their whole areas."""
        rated = [(section.condition, section.area_m2) for section in self.sections if section.condition]
        return average_conditions(rated)

    @property
    def reason(self) -> str | None:
        """Why the group has no PCI."""
        if self.condition:
            return None
        if not self.sections:
            return "no pavement was recognised"
        largest = max(self.sections, key=lambda section: section.area_m2)
        if all(section.reason == largest.reason for section in self.sections):
            return largest.reason
        return f"no section has a PCI. The largest is {largest.pavement.section.name}: {largest.reason}"


def group_into_branches(sections: Sequence[SectionScore]) -> list[SectionGroup]:
    """Return the branches in the order of the site file. Their names are compared without case."""
    sections_by_key: dict[str, list[SectionScore]] = {}
    for section in sections:
        sections_by_key.setdefault(section.branch.casefold(), []).append(section)
    return [SectionGroup(members[0].branch, members) for members in sections_by_key.values()]
