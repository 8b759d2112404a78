"""Settings, from one TOML file. docs/settings.md describes each of them."""

from os.path import expanduser
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from pavescout.toml_file import read_toml, validate_tables

WearMethod = Literal["referenced", "published", "otsu", "two_means", "mixture"]
Surface = Literal["asphalt", "concrete"]
Standard = Literal["D5340", "D6433"]
PositiveFloat = Annotated[float, msgspec.Meta(gt=0, le=1e6)]
Cost = Annotated[float, msgspec.Meta(gt=0, le=1e12)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=600)]
SignedFloat = Annotated[float, msgspec.Meta(ge=-1e10, le=1e10)]
SettingOverrides = dict[str, dict[str, object]]
"""Values by table and key. None represents an omitted flag."""

_OBSOLETE_COARSEST_MM = 25


class _SettingsTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class CameraSettings(_SettingsTable, frozen=True):
    mount_deg: tuple[SignedFloat, SignedFloat, SignedFloat] = (0.0, -90.0, 0.0)
    lever_arm_m: tuple[SignedFloat, SignedFloat, SignedFloat] = (0.0, 0.0, 0.0)
    field_of_view_deg: Annotated[float, msgspec.Meta(gt=1, lt=130)] | None = None
    distortion: tuple[SignedFloat, SignedFloat, SignedFloat, SignedFloat, SignedFloat] | None = None
    shutter_lag_s: Annotated[float, msgspec.Meta(ge=0, le=5)] = 0.0
    delivery_s: Seconds = 0.0
    longest_delivery_s: Seconds = 10.0
    clock_offset_s: SignedFloat | None = None
    frame_spacing_m: PositiveFloat = 3.0
    stabilised: bool = False


class LinkSettings(_SettingsTable, frozen=True):
    baud: Annotated[int, msgspec.Meta(gt=0)] = 921_600
    system_id: Annotated[int, msgspec.Meta(ge=1, le=255)] | None = None
    use_gimbal: bool = True
    use_rangefinder: bool = True


class PilotSettings(_SettingsTable, frozen=True):
    coarsest_mm: Annotated[float, msgspec.Meta(gt=0, le=25)] = 10.0
    has_obsolete_default: bool = False
    """Set by `decode_stored_settings` where `coarsest_mm` is an earlier release's default."""

    @property
    def max_gsd_mm(self) -> float:
        return PilotSettings().coarsest_mm if self.has_obsolete_default else self.coarsest_mm


class AnalysisSettings(_SettingsTable, frozen=True):
    model: str | None = None
    marking_detector: str | None = None
    marking_segmenter: str | None = None
    backend: Literal["best", "tensorrt", "cuda", "cpu"] = "best"
    precision: Literal["fp32", "fp16", "int8"] = "fp16"
    engines: str | None = None
    workers: Annotated[int, msgspec.Meta(ge=1, le=64)] | None = None
    timeout_s: PositiveFloat = 120.0
    gsd_mm: PositiveFloat | None = None
    axis_deg: SignedFloat | None = None

    @property
    def manifest_paths(self) -> dict[str, str]:
        """The configured model manifest paths, by setting name."""
        names = ("model", "marking_detector", "marking_segmenter")
        return {name: path for name in names if (path := getattr(self, name))}


class WearSettings(_SettingsTable, frozen=True):
    method: WearMethod = "referenced"
    damage: Literal["darker", "lighter"] = "darker"
    """Which of two grey levels is damage. The referenced method detects this itself."""
    bandwidth: Annotated[float, msgspec.Meta(ge=0.5, le=50)] | None = None
    """The kernel density bandwidth in grey levels. None estimates it from the pixels."""
    erosion_px: Annotated[int, msgspec.Meta(ge=0, le=20)] = 2


class PciSettings(_SettingsTable, frozen=True):
    standard: Standard | None = None
    surface: Surface | None = None
    count_sealed: bool = True
    unit_m2: Annotated[float, msgspec.Meta(ge=20, le=2000)] | None = None


class WorkRule(_SettingsTable, frozen=True):
    """One row of the work policy: the repair of a distress, and its cost per unit of the distress's measure."""

    distress: str | int  # a name or a PAVER code
    severity: str | None = None  # None applies to every severity
    work: str | None = None
    cost: Annotated[float, msgspec.Meta(ge=0, le=1e12)] | None = None


class ReportSettings(_SettingsTable, frozen=True):
    crs: str | None = None
    mosaic: bool = False
    repaint_above: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.3
    currency: str = ""
    seal_cost_per_m: Cost | None = None
    repair_cost_per_m2: Cost | None = None
    repaint_cost_per_m2: Cost | None = None
    policy: tuple[WorkRule, ...] = ()
    units: Literal["metric", "us"] = "metric"
    site: str = ""
    client: str = ""
    inspector: str = ""

    def __post_init__(self) -> None:
        if self.crs is not None and not _is_map_crs(self.crs):
            raise ValueError(f"{self.crs} is not a map's CRS. Give a code such as EPSG:25832")


class Settings(_SettingsTable, frozen=True):
    camera: CameraSettings = CameraSettings()
    link: LinkSettings = LinkSettings()
    pilot: PilotSettings = PilotSettings()
    analysis: AnalysisSettings = AnalysisSettings()
    wear: WearSettings = WearSettings()
    pci: PciSettings = PciSettings()
    report: ReportSettings = ReportSettings()

    def override_analysis(self, **overrides: object) -> "Settings":
        return self.apply_overrides({"analysis": overrides})

    def inherit_site_settings(self, previous: "Settings") -> "Settings":
        """Return a copy whose unset axis, standard and surface are taken from `previous`."""
        inherited_keys = {"analysis": ["axis_deg"], "pci": ["standard", "surface"]}
        old, new = msgspec.to_builtins(previous), msgspec.to_builtins(self)
        overrides = {
            table: {name: old[table][name] for name in names if new[table][name] is None}
            for table, names in inherited_keys.items()
        }
        return self.apply_overrides(overrides)

    def apply_overrides(self, overrides: SettingOverrides) -> "Settings":
        """Return a validated copy with every value of `overrides` that is not None."""
        tables = msgspec.to_builtins(self)
        for name, values in overrides.items():
            tables[name] |= {key: value for key, value in values.items() if value is not None}
        return validate_tables(tables, Settings, "the options")


def read_settings(path: Path | None) -> Settings:
    if path is None:
        return Settings()
    settings = validate_tables(read_toml(path), Settings, str(path))
    engines = settings.analysis.engines
    relative_paths = settings.analysis.manifest_paths | ({"engines": engines} if engines else {})
    resolved_paths = {name: _resolve_relative_path(path, relative) for name, relative in relative_paths.items()}
    return settings.override_analysis(**resolved_paths)


def decode_stored_settings(text: str) -> Settings:
    """Decode a survey's JSON settings, and flag the 25 mm default that an earlier release stored."""
    tables = msgspec.json.decode(text)
    pilot = tables.get("pilot", {})
    pilot.setdefault("has_obsolete_default", pilot.get("coarsest_mm") == _OBSOLETE_COARSEST_MM)
    return msgspec.convert(tables, Settings)


def _resolve_relative_path(settings_path: Path, relative_path: str) -> str:
    # Path.expanduser raises an error for "~models" if no user has that name.
    return str((settings_path.parent / expanduser(relative_path)).resolve())  # noqa: PTH111


def _is_map_crs(name: str) -> bool:
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        return CRS(name).is_projected or CRS(name).is_geographic
    except CRSError:
        return False
