"""Decide between GO and RE-FLY from a survey's coverage, and choose the re-flight's pattern."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import median

import numpy as np
import shapely

from pavescout.flight.coverage import Coverage
from pavescout.flight.mission import MAX_FLIGHT_HEIGHT_M, MIN_FLIGHT_HEIGHT_M, MIN_FLIGHT_SPEED_M_S, FlightPattern
from pavescout.flight.parameters import compute_footprint_size_m
from pavescout.geometry.polygons import EMPTY_POLYGON, intersect_polygons
from pavescout.geometry.views import PhotoView
from pavescout.pose.placement import GeoreferencedImage
from pavescout.settings import PilotSettings, Settings
from pavescout.storage.records.analysis import MAX_PCI_GSD_M
from pavescout.storage.records.images import ImageQuality, ImageStatus


@dataclass(frozen=True)
class VerdictParameters:
    min_site_fraction: float = 0.99
    max_gap_m2: float = 20.0  # 1 % of a runway would be a large gap
    min_section_fraction: float = 0.9  # a small section could otherwise lie wholly within the tolerated gaps
    min_pavement_m2: float = 10.0
    tolerated_photo_count: int = 2  # photos with no usable position, such as test shots
    tolerated_photo_fraction: float = 0.1
    max_refly_gsd_ratio: float = 0.98  # of `coarsest_mm`, so that height errors keep a re-flight within the limit
    max_motion_blur_px: float = 2.0
    default_speed_m_s: float = 3.0


PARAMETERS = VerdictParameters()


@dataclass(frozen=True)
class SurveyState:
    """The inputs of the verdict other than the coverage."""

    has_landed: bool = True
    is_processing: bool = False  # analysis or alignment is outstanding, so the scored area may still change
    waiting_count: int = 0
    unreadable_count: int = 0
    missed_trigger_count: int = 0
    unaligned_count: int = 0
    unaligned_ground: shapely.Geometry = EMPTY_POLYGON
    pavement_m2: float = np.inf
    sections: list[shapely.Geometry] = field(default_factory=list)


@dataclass(frozen=True)
class CoverageVerdict:
    message: str  # under 50 characters, for the radio: `GO`, `RE-FLY` or `No verdict`, then the details
    coverage_percent: float | None
    gaps: shapely.Geometry
    refly_pattern: FlightPattern | None  # None if the gaps are tolerable, or no photo supplies the camera intrinsics
    state: SurveyState
    cautions: list[str] = field(default_factory=list)

    @property
    def is_go(self) -> bool:
        return self.message.startswith("GO")

    @property
    def text(self) -> str | None:
        """The message, unless the verdict is withheld."""
        return self.message if self.message.startswith(("GO", "RE-FLY")) else None


def is_gsd_too_coarse(gsd_m: float, settings: Settings) -> bool:
    """Return whether `gsd_m` exceeds the pilot's limit, with the same relative tolerance as `MAX_PCI_GSD_M`."""
    return gsd_m > MAX_PCI_GSD_M * settings.pilot.max_gsd_mm / PilotSettings().coarsest_mm


def is_acceptable_photo(photo: GeoreferencedImage, settings: Settings) -> bool:
    """Return whether nothing known so far prevents the footprint of `photo` from being scored."""
    return (
        not is_gsd_too_coarse(photo.view.gsd_m, settings)
        and not photo.is_degraded
        and photo.image.status in (ImageStatus.WAITING, ImageStatus.DONE)
    )


def compute_reduced_speed(speed_m_s: float, quality: ImageQuality) -> float:
    return max(1.0, speed_m_s * min(0.5, PARAMETERS.max_motion_blur_px / max(quality.motion_blur_px, 1)))


def compute_reduced_height(height_m: float, gsd_m: float, settings: Settings) -> float:
    """Return the height at which the GSD is 80 % of the pilot's limit, given `gsd_m` at `height_m`."""
    return max(MIN_FLIGHT_HEIGHT_M, height_m * 0.8 * settings.pilot.max_gsd_mm / 1000 / gsd_m)


def evaluate_coverage(
    coverage: Coverage,
    photos: list[GeoreferencedImage],
    settings: Settings,
    unlocated_count: int = 0,
    state: SurveyState | None = None,
) -> CoverageVerdict:
    """Return the verdict. `photos` are in capture order. `unlocated_count` matters only if there is no site."""
    state = state or SurveyState()
    gaps, percent = coverage.compute_gaps(), coverage.compute_percent()
    is_covered = _are_gaps_tolerable(coverage, gaps, state.sections)
    refly_pattern = None
    if photos and not (is_covered or gaps.is_empty):
        refly_pattern = _estimate_refly_pattern(photos, settings)
    failure_reason = None if coverage.has_site else _describe_unknown_ground(len(photos), unlocated_count, state)
    coverage_details = [] if percent is None else [f"{percent:g}% covered"]
    unaligned_details = [f"{format_photo_count(state.unaligned_count)} not aligned"]

    if not state.has_landed:
        message = "No verdict: no landing was recorded"
    elif failure_reason:
        message = f"RE-FLY: {failure_reason}"
    elif not photos:
        message = "RE-FLY: no photo could be used"
    elif not is_covered:
        details = unaligned_details if intersect_polygons(gaps, state.unaligned_ground).area else coverage_details
        message = "RE-FLY: " + ", ".join([*details, f"{gaps.area:.0f} m2 to do"])
    elif state.waiting_count:
        message = f"No verdict yet: {format_photo_count(state.waiting_count)} to analyse"
    elif state.is_processing:
        message = "No verdict yet: processing is unfinished"
    elif not coverage.has_site and state.pavement_m2 < PARAMETERS.min_pavement_m2:
        message = "No verdict: no pavement found; give --site"
    elif state.unaligned_count:
        message = "GO: " + ", ".join([*(coverage_details or ["no gaps seen"]), *unaligned_details])
    else:
        message = "GO: " + ", ".join(coverage_details or ["no gaps where flown; no site file"])
    return CoverageVerdict(message, percent, gaps, refly_pattern, state)


def format_photo_count(photo_count: int) -> str:
    return f"{photo_count} photo{'' if photo_count == 1 else 's'}"


def _are_gaps_tolerable(coverage: Coverage, gaps: shapely.Geometry, sections: list[shapely.Geometry]) -> bool:
    max_gap_fraction = 1 - PARAMETERS.min_section_fraction
    return (
        coverage.compute_covered_fraction(gaps) >= PARAMETERS.min_site_fraction
        and bool(np.all(shapely.area(shapely.get_parts(gaps)) < PARAMETERS.max_gap_m2))
        and all(intersect_polygons(section, gaps).area <= max_gap_fraction * section.area for section in sections)
    )


def _describe_unknown_ground(located_count: int, unlocated_count: int, state: SurveyState) -> str | None:
    """Return a failure reason if too many photos lack a position for the attempted area to be known.

    A photo whose trigger was recorded as missed is already accounted for in the coverage.
    """
    accounted_count = min(state.missed_trigger_count, PARAMETERS.tolerated_photo_fraction * located_count)
    max_count = max(PARAMETERS.tolerated_photo_count, accounted_count)
    if unlocated_count > max_count:
        return f"{unlocated_count} photos not placed; try --log"
    if state.unreadable_count > max_count:
        return f"{state.unreadable_count} photos unreadable; check the card"
    return None


def _estimate_refly_pattern(photos: list[GeoreferencedImage], settings: Settings) -> FlightPattern:
    """Return the height and speed of `photos`, each reduced if it caused a coarse GSD or motion blur."""
    median_photo = sorted(photos, key=lambda photo: photo.view.gsd_m)[len(photos) // 2]
    view, pose = median_photo.view, median_photo.image.pose
    assert isinstance(view, PhotoView) and pose is not None
    height_m, gsd_m = float(view.position[2]), view.gsd_m
    if is_gsd_too_coarse(gsd_m, settings):
        reduced_height_m = compute_reduced_height(height_m, gsd_m, settings)
        height_m, gsd_m = reduced_height_m, gsd_m * reduced_height_m / height_m
    max_gsd_m = PARAMETERS.max_refly_gsd_ratio * settings.pilot.max_gsd_mm / 1000
    if gsd_m > max_gsd_m and (reduced_height_m := height_m * max_gsd_m / gsd_m) >= MIN_FLIGHT_HEIGHT_M:
        height_m, gsd_m = reduced_height_m, max_gsd_m
    steps = [
        (float(np.hypot(*(current.view.centre - previous.view.centre))), interval_s)
        for previous, current in pairwise(photos)
        if 0 < (interval_s := current.image.sort_time - previous.image.sort_time) < 20
    ]
    speeds_m_s = [distance_m / interval_s for distance_m, interval_s in steps]
    speed_m_s = median(speeds_m_s) if steps else PARAMETERS.default_speed_m_s
    latest_qualities = [photo.image_quality for photo in photos if photo.image.flight == photos[-1].image.flight]
    blurred_qualities = [quality for quality in latest_qualities if quality and quality.fault == "motion_blur"]
    if blurred_qualities:
        speed_m_s = median(compute_reduced_speed(speed_m_s, quality) for quality in blurred_qualities)
    # Waypoint heights are relative to the take-off point. Over rising ground, use the maximum height flown.
    poses = [photo.image.pose for photo in photos if photo.image.pose]
    heights_above_home_m = [other.above_home_m or 0 for other in poses if other.has_rangefinder_height]
    above_home_m = max(heights_above_home_m, default=pose.height_m) - (float(view.position[2]) - height_m)
    footprint_m = compute_footprint_size_m(view.intrinsics, gsd_m, settings.camera.mount_deg[0])
    waypoint_height_m = min(max(above_home_m, MIN_FLIGHT_HEIGHT_M), MAX_FLIGHT_HEIGHT_M)
    pattern = FlightPattern(waypoint_height_m, speed_m_s, *footprint_m)
    # Do not exceed the shot rate that the camera has achieved.
    if steps:
        speed_m_s = min(speed_m_s, pattern.trigger_distance_m / median(interval_s for _, interval_s in steps))
    return replace(pattern, speed_m_s=max(speed_m_s, MIN_FLIGHT_SPEED_M_S))
