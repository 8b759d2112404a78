"""Converts a PCI calculation to plain values, for JSON and for the report page."""

from typing import Any

from pavescout.pci.calculation import DeductEntry, PciCalculation


def build_calculation_record(calculation: PciCalculation) -> dict[str, Any]:
    return {
        "size": round(calculation.size, 2),
        "recorded": list(map(_build_entry_record, calculation.recorded)),
        "counted": list(map(_build_entry_record, calculation.counted)),
        "m": calculation.allowable_deducts and round(calculation.allowable_deducts, 2),
        "steps": [
            {
                "deducts": [round(deduct, 2) for deduct in step.deducts],
                "q": step.q,
                "total": round(step.total, 2),
                "corrected": round(step.corrected, 2),
            }
            for step in calculation.steps
        ],
    }


def _build_entry_record(entry: DeductEntry) -> dict[str, Any]:
    return {
        "distress": entry.distress.name,
        "severity": entry.distress.severity,
        "quantity": round(entry.distress.quantity, 3),
        "density_percent": round(entry.density, 3),
        "deduct": round(entry.deduct, 2),
    }
