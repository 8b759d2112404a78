"""The work policy, which maps a distress and its severity to a repair and a unit cost.

`work_policy.csv` holds the defaults. Each cell is the work and its cost in US dollars per unit of the distress's
measure. The costs are planning assumptions. A distress that has no severities uses the `low` column.
"""

import csv
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from pavescout.pci.charts import get_chart_set, load_default_charts
from pavescout.pci.vocabulary import parse_distress, parse_severity
from pavescout.settings import ReportSettings, Surface
from pavescout.storage.records.pci import ChartLibrary, ChartSet, DistressSeverity

_DEFAULT_CURRENCY_NAMES = ("", "usd", "$", "us$")
_DEFAULT_REPAINT_COST_PER_M2 = 15.0


class Repair(NamedTuple):
    work: str
    rate: float | None  # None if no cost is known in the report's currency


def get_currency(settings: ReportSettings) -> str:
    return settings.currency or "USD"


def get_repair(
    name: str, severity: DistressSeverity, surface: Surface, charts: ChartSet, settings: ReportSettings
) -> Repair:
    """Return the repair of the distress `name`: the default, overridden by the general rates, then by `policy`."""
    default = _load_default_policy().get((surface, name, "low" if severity == "none" else severity))
    default = default or Repair("Repair", None)
    # A rule for one severity overrides a rule for all of them.
    rules = [
        rule
        for rule in sorted(settings.policy, key=lambda rule: bool(rule.severity))
        if parse_distress(str(rule.distress), charts) == name
        and parse_severity(rule.severity or "") in ("none", severity)
    ]
    work = next((rule.work for rule in reversed(rules) if rule.work), default.work)
    general_rates = {("Seal", "length"): settings.seal_cost_per_m, ("Repair", "area"): settings.repair_cost_per_m2}
    rates = [
        *(rule.cost for rule in reversed(rules)),
        general_rates.get((work, charts.distresses[name].measure)),
        _get_default_rate(default.rate, settings) if work == default.work else None,
    ]
    return Repair(work, next((rate for rate in rates if rate is not None), None))


def get_repainting(settings: ReportSettings) -> Repair:
    return Repair("Repaint", settings.repaint_cost_per_m2 or _get_default_rate(_DEFAULT_REPAINT_COST_PER_M2, settings))


def list_policy_warnings(settings: ReportSettings, custom_charts: ChartLibrary) -> list[str]:
    chart_sets = [
        get_chart_set(standard, surface, custom_charts)
        for standard, surfaces in load_default_charts().items()
        for surface in surfaces
    ]
    warnings = []
    for rule in settings.policy:
        prefix = f"The work policy's rule for {rule.distress!r} is not used"
        if not any(parse_distress(str(rule.distress), charts) for charts in chart_sets):
            warnings.append(f"{prefix}: no standard has that distress. Give its name as in exports/work.csv.")
        elif parse_severity(rule.severity or "") is None:
            warnings.append(f"{prefix}: its severity is {rule.severity!r}. Give L, M or H.")
    return warnings


def _get_default_rate(rate_usd: float | None, settings: ReportSettings) -> float | None:
    """Return `rate_usd`, unless the report is in another currency."""
    return rate_usd if not rate_usd or settings.currency.strip().casefold() in _DEFAULT_CURRENCY_NAMES else None


@cache
def _load_default_policy() -> dict[tuple[str, str, str], Repair]:
    policy = {}
    for row in csv.DictReader((files("pavescout.report") / "work_policy.csv").read_text("utf-8").splitlines()):
        for severity in ("low", "medium", "high"):
            if row[severity]:
                work, cost = row[severity].split()
                policy[row["surface"], row["distress"], severity] = Repair(work, float(cost))
    return policy
