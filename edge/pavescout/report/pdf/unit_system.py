"""Formats metric values in metric or US customary units."""

import re
from dataclasses import dataclass

from pavescout.storage.records.pci import FOOT_M, US_TO_METRIC_FACTORS, DistressMeasure

_INCH_M = FOOT_M / 12
_METRIC_QUANTITY_PATTERN = re.compile(r"\b(\d[\d,]*(?:\.\d+)?) (m²|m2|mm|cm|m)\b")
# The US symbol, the conversion factor and the decimal count for each metric symbol.
_US_CONVERSIONS = {
    "m²": ("ft²", FOOT_M**-2, 0),
    "m2": ("ft²", FOOT_M**-2, 0),
    "m": ("ft", 1 / FOOT_M, 1),
    "cm": ("in", 0.01 / _INCH_M, 1),
    "mm": ("in", 0.001 / _INCH_M, 2),
}


@dataclass(frozen=True)
class UnitSystem:
    is_us: bool

    def get_factor(self, measure: DistressMeasure) -> float:
        """Return the size of the displayed unit of `measure`, in metric units."""
        return US_TO_METRIC_FACTORS[measure] if self.is_us else 1.0

    def get_symbol(self, measure: DistressMeasure) -> str:
        length = "ft" if self.is_us else "m"
        return {"length": length, "area": f"{length}²", "count": "each", "whole_unit": "units"}.get(measure, measure)

    def format_quantity(self, value: float, measure: DistressMeasure, decimal_count: int = 1) -> str:
        number = f"{value / self.get_factor(measure):,.{decimal_count}f}"
        return f"{number if measure in ('length', 'area') else number.removesuffix('.0')} {self.get_symbol(measure)}"

    def format_area(self, area_m2: float) -> str:
        return self.format_quantity(area_m2, "area", 0)

    def format_station(self, distance_m: float) -> str:
        """Return kilometres and metres, such as 1+250, or hundreds of feet and feet, such as 41+01."""
        digit_count = 2 if self.is_us else 3
        major, minor = divmod(max(round(distance_m / self.get_factor("length")), 0), 10**digit_count)
        return f"{major}+{minor:0{digit_count}d}"

    def format_offset(self, offset_m: float) -> str:
        """Format a distance from a baseline. `offset_m` is positive on its left."""
        text = self.format_quantity(abs(offset_m), "length")
        return "0" if text.startswith("0.0 ") else f"{text} {'L' if offset_m > 0 else 'R'}"

    def convert_message(self, message: str) -> str:
        """Convert the metric quantities in a generated `message`, such as the reason for a missing PCI."""

        def convert_match(match: re.Match[str]) -> str:
            if not self.is_us:
                return f"{match[1]} {match[2].replace('2', '²')}"
            symbol, factor, decimal_count = _US_CONVERSIONS[match[2]]
            return f"{float(match[1].replace(',', '')) * factor:,.{decimal_count}f} {symbol}"

        return _METRIC_QUANTITY_PATTERN.sub(convert_match, message)
