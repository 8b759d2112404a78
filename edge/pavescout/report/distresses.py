"""Exports each scored unit's distresses as a table that `pavescout pci` reads, and as PAVER XML."""

from datetime import date
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pavescout.pci.inspection_reader import IMAGERY_SOURCE
from pavescout.pci.scores import SectionScore, UnitScore
from pavescout.report.properties import PropertyRow
from pavescout.storage.records.pci import US_TO_METRIC_FACTORS, Distress


def build_distress_rows(sections: list[SectionScore]) -> list[PropertyRow]:
    rows = []
    for section in sections:
        scored = [(unit, unit.estimate.calculation.size) for unit in section.units if unit.estimate]
        if not scored:
            continue
        # In square metres of asphalt, or in slabs.
        scored_size = sum(size for _, size in scored)
        section_size = max(section.area_m2 * scored_size / sum(unit.scored_m2 for unit, _ in scored), scored_size)
        rows += [
            {
                "section": section.pavement.section.name,
                "unit": unit.unit.name,
                "standard": section.pavement.standard,
                "surface": section.pavement.surface,
                "area": round(size, 2),
                "distress": distress and distress.name,
                "severity": distress and distress.severity,
                "quantity": distress and round(distress.quantity, 3),
                "type": unit.sample_type,
                "section_area": round(section_size, 2),
                "source": "walk" if unit.inspection else IMAGERY_SOURCE,
            }
            for unit, size in scored
            for distress in _list_exported_distresses(unit) or (None,)
        ]
    return rows


def _list_exported_distresses(unit: UnitScore) -> list[Distress]:
    """Return the scored distresses, and those that the walk found absent, so that an import gives the same PCI."""
    scored = [entry.distress for entry in unit.estimate.calculation.recorded] if unit.estimate else []
    return scored + [item for item in (unit.inspection.distresses if unit.inspection else ()) if not item.quantity]


def encode_paver_xml(sections: list[SectionScore], network_name: str, inspection_date: date) -> bytes:
    """Encode `sections` in feet, following PAVER's converters. Importing the result into PAVER is untested."""
    root = Element("pavementData")
    date_text = inspection_date.strftime("%m/%d/%Y")
    inspection = SubElement(root, "geospatialInspectionData", inspectionDate=date_text, units="English", level="SAMPLE")
    for section in sections:
        pavement, charts = section.pavement, section.charts.distresses
        id_parts = (network_name, section.branch, pavement.section.name)
        paver_id = pavement.section.paver_id or "::".join(part.replace(":", "-") for part in id_parts)
        size_factor = US_TO_METRIC_FACTORS["slabs" if pavement.surface == "concrete" else "area"]
        for number, unit in enumerate(section.units, 1):
            if unit.estimate is None:
                continue
            distresses = [entry.distress for entry in unit.estimate.calculation.recorded]
            uncoded_names = [distress.name for distress in distresses if charts[distress.name].code is None]
            notes = [unit.basis or "", *(f"{name} has no PAVER code" for name in uncoded_names)]
            if unit.inspection is None:
                notes.append("not walked, so other distresses may be present")
            if unit.estimate.low < unit.estimate.high:
                notes.append("unresolved severities are given at their likeliest")
            element = SubElement(
                inspection,
                "inspectedElement",
                inspectedElementID=str(number),
                size=_format_number(unit.estimate.calculation.size / size_factor),
                PID=paver_id,
                inspectedType="A" if unit.sample_type == "additional" else "R",
                noDistresses=str(unit.inspection is not None and not distresses).lower(),
                comment="; ".join(notes),
            )
            distress_list = SubElement(SubElement(element, "inspectionData"), "PCIDistresses")
            for distress in distresses:
                if (chart := charts[distress.name]).code is not None:
                    quantity = _format_number(distress.quantity / US_TO_METRIC_FACTORS[chart.measure])
                    attributes = {"distressCode": str(chart.code), "severity": distress.severity[0].upper()}
                    SubElement(distress_list, "levelDistress", attributes, quantity=quantity)
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True))


def _format_number(value: float) -> str:
    return f"{round(value, 2):.10g}"
