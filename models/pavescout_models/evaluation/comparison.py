"""Compares the predicted cracks of one image with its labels."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely

from pavescout.arrays import Array, Pixels, Points
from pavescout.cracks.assembly import WidthIndex, assemble_cracks
from pavescout.cracks.axis import make_constant_axis_field
from pavescout.cracks.metrics import LengthMetrics
from pavescout.cracks.orientation import split_by_orientation
from pavescout.cracks.width_measurement import measure_widths
from pavescout.geometry.sampling import PolylineSamples
from pavescout.pci.imagery import estimate_unit_pci
from pavescout.settings import Standard
from pavescout.storage.records.findings import CRACK_KINDS, ORIENTATIONS, Centreline, CrackKind, Orientation
from pavescout_models.datasets.crack_labels import OPEN, SEALED, CrackGroundTruth
from pavescout_models.datasets.types import IGNORE
from pavescout_models.evaluation.results import ClassResult, UnitResult

_SCORED_CLASSES: dict[str, tuple[tuple[CrackKind, ...], tuple[Orientation, ...]]] = {
    "any crack": (CRACK_KINDS, ORIENTATIONS),
    "open": (("open",), ORIENTATIONS),
    "open longitudinal": (("open",), ("longitudinal",)),
    "open transverse": (("open",), ("transverse",)),
    "sealed": (("sealed",), ORIENTATIONS),
}
_MASK_VALUES: dict[CrackKind, int] = {"open": OPEN, "sealed": SEALED}
# Labels leave a thin IGNORE rim around each crack. Only wider regions exempt a false positive.
_MIN_IGNORED_WIDTH_PX = 9
_DEFAULT_LABEL_WIDTH_PX = 3


@dataclass(frozen=True)
class EvaluationConfig:
    gsd_m: float
    tolerance_px: float = 6.0
    axis_deg: float = 0.0  # clockwise from the top of the image
    standard: Standard = "D5340"


class SampledCracks:
    """Centrelines sampled at one-pixel steps, with the kind and orientation of each sample."""

    def __init__(self, lines: list[Centreline], config: EvaluationConfig) -> None:
        axis, to_ground = make_constant_axis_field(config.axis_deg), np.array([1, -1]) * config.gsd_m
        ground_lines = [replace(line, points=line.points * to_ground) for line in lines]
        parts = [part for line in ground_lines for part in split_by_orientation(line, axis)]
        self.lines = lines
        self.samples = PolylineSamples.from_polylines([part.points / to_ground for part in parts], 1)
        self._kinds = np.array([part.kind for part in parts], str)[self.samples.line_indices]
        self._orientations = np.array([part.orientation for part in parts], str)[self.samples.line_indices]

    def select_samples(
        self, kinds: tuple[CrackKind, ...], orientations: tuple[Orientation, ...] = ORIENTATIONS
    ) -> Array:
        return np.isin(self._kinds, kinds) & np.isin(self._orientations, orientations)


class CrackLabelComparison:
    def __init__(
        self, pixels: Pixels, truth: CrackGroundTruth, predicted_lines: list[Centreline], config: EvaluationConfig
    ) -> None:
        self.pixels, self._mask, self._config = pixels, truth.mask, config
        true_lines = [
            Centreline(kind, line) for kind in CRACK_KINDS for line in truth.extract_centrelines(_MASK_VALUES[kind])
        ]
        self.reference, self.predicted = SampledCracks(true_lines, config), SampledCracks(predicted_lines, config)
        unlabelled = (truth.mask == IGNORE).view(np.uint8)
        self.ignore_mask = cv2.morphologyEx(unlabelled, cv2.MORPH_OPEN, np.ones((_MIN_IGNORED_WIDTH_PX,) * 2)) > 0
        self.is_sample_ignored = self.ignore_mask[self._to_pixel_indices(self.predicted.samples.midpoints)]
        self._predicted_matches = self._match_samples(self.predicted, self.reference)
        self._reference_matches = self._match_samples(self.reference, self.predicted)

    def get_match_masks(self, kinds: tuple[CrackKind, ...] = CRACK_KINDS) -> tuple[Array, Array]:
        """Return whether each predicted sample, and each reference sample, has a match among `kinds`."""
        is_confirmed = np.any([self._predicted_matches[kind] for kind in kinds], axis=0)
        is_detected = np.any([self._reference_matches[kind] for kind in kinds], axis=0)
        return is_confirmed, is_detected

    def compute_unit_result(self, unit_name: str) -> UnitResult:
        gsd_m, matches = self._config.gsd_m, self._reference_matches
        is_sealed_as_open = self.reference.select_samples(("sealed",)) & matches["open"] & ~matches["sealed"]
        # A PCI needs every crack in the unit to be labelled.
        true_pci = None if self.ignore_mask.any() else self._compute_pci(self.reference.lines)
        predicted_pci = None if self.ignore_mask.any() else self._compute_pci(self.predicted.lines)
        area_m2 = np.count_nonzero(~self.ignore_mask) * gsd_m**2
        classes = {label: self._compute_class_result(*selector) for label, selector in _SCORED_CLASSES.items()}
        sealed_as_open_m = float(self.reference.samples.lengths[is_sealed_as_open].sum() * gsd_m)
        return UnitResult(unit_name, area_m2, classes, true_pci, predicted_pci, sealed_as_open_m)

    def _match_samples(self, queries: SampledCracks, targets: SampledCracks) -> dict[CrackKind, Array]:
        tolerance_px = self._config.tolerance_px
        points_by_kind = {kind: targets.samples.midpoints[targets.select_samples((kind,))] for kind in CRACK_KINDS}
        return {kind: queries.samples.is_near(points, tolerance_px) for kind, points in points_by_kind.items()}

    def _compute_class_result(self, kinds: tuple[CrackKind, ...], orientations: tuple[Orientation, ...]) -> ClassResult:
        is_confirmed, is_detected = self.get_match_masks(kinds)
        is_predicted = self.predicted.select_samples(kinds, orientations) & (is_confirmed | ~self.is_sample_ignored)
        is_true = self.reference.select_samples(kinds, orientations)
        predicted_m, true_m = (side.samples.lengths * self._config.gsd_m for side in (self.predicted, self.reference))
        false_m, missed_m = predicted_m[is_predicted & ~is_confirmed], true_m[is_true & ~is_detected]
        metrics = LengthMetrics.from_lengths(predicted_m[is_predicted], false_m, true_m[is_true], missed_m)

        # The labelled width is arbitrary, so predictions are rasterised at the labels' mean width.
        label_mask = np.isin(self._mask, [_MASK_VALUES[kind] for kind in kinds])
        length_px = self.reference.samples.lengths[self.reference.select_samples(kinds)].sum()
        width_px = np.count_nonzero(label_mask) / length_px if length_px else _DEFAULT_LABEL_WIDTH_PX
        label_mask &= self._rasterise_band(self.reference.samples.midpoints[is_true], 2 * width_px + 2)
        predicted_mask = self._rasterise_band(self.predicted.samples.midpoints[is_predicted], width_px)
        predicted_mask &= ~self.ignore_mask
        return ClassResult(metrics, int(np.sum(predicted_mask & label_mask)), int(np.sum(predicted_mask | label_mask)))

    def _rasterise_band(self, points: Points, width_px: float) -> Array:
        if not len(points):
            return np.zeros(self._mask.shape, bool)
        background = np.ones(self._mask.shape, np.uint8)
        background[self._to_pixel_indices(points)] = 0
        return cv2.distanceTransform(background, cv2.DIST_L2, 3) <= width_px / 2

    def _to_pixel_indices(self, points: Points) -> tuple[Array, Array]:
        limits = np.subtract(self._mask.shape[::-1], 1)
        columns, rows = np.clip(np.rint(points).astype(int), 0, limits).T
        return rows, columns

    def _compute_pci(self, lines: list[Centreline]) -> float:
        """Return the PCI of `lines`. Labels have no severity, so widths are measured in the image."""
        gsd_m, standard = self._config.gsd_m, self._config.standard
        measured_lines = measure_widths(lines, self.pixels, np.full(2, gsd_m), gsd_m)
        centrelines = [
            Centreline(line.kind, line.points * gsd_m, measured.widths)
            for line, measured in zip(lines, measured_lines, strict=True)
        ]
        footprint = shapely.box(0, 0, *np.multiply(self._mask.shape[::-1], gsd_m))
        axis = make_constant_axis_field(0)
        cracks, areas = assemble_cracks(centrelines, WidthIndex(centrelines), footprint, axis, standard)
        return estimate_unit_pci(cracks, areas, footprint.area, standard).pci
