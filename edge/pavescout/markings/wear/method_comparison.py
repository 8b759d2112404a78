"""Compares the wear estimators by goodness of fit and by sensitivity to their settings."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np

from pavescout.markings.wear.estimation import MarkingSample, estimate_wear
from pavescout.markings.wear.thresholding import TwoClassMixture, compute_fit_errors
from pavescout.settings import WearMethod, WearSettings

_BANDWIDTHS = (1, 2, 4, 8)
_EROSIONS_PX = (0, 1, 2, 3, 4)


class EstimatorScore(NamedTuple):
    iae: float  # integrated absolute error of the two Gaussians against the density estimate
    ise: float  # integrated squared error
    bandwidth_spread: float  # standard deviation of the damage ratio over `_BANDWIDTHS`
    erosion_spread: float


def compare_estimators(samples: Sequence[MarkingSample]) -> dict[str, EstimatorScore]:
    """Return each method's mean score over the `samples` that can be rated."""
    scores = {}
    for method in get_args(WearMethod):
        if rows := [row for sample in samples if (row := _score_estimator(sample, method))]:
            scores[method] = EstimatorScore(*np.mean(rows, axis=0).tolist())
    return scores


def _score_estimator(sample: MarkingSample, method: WearMethod) -> EstimatorScore | None:
    def compute_spread(variants: list[WearSettings]) -> float:
        ratios = (estimate_wear(sample, settings).damage_ratio for settings in variants)
        return float(np.std([ratio for ratio in ratios if ratio is not None]))

    if (density := estimate_wear(sample, WearSettings(method)).density) is None:
        return None
    weights, means, sigmas = np.transpose(density.components)
    return EstimatorScore(
        *compute_fit_errors(TwoClassMixture(weights, means, sigmas, density.threshold), density.estimate),
        compute_spread([WearSettings(method, bandwidth=bandwidth) for bandwidth in _BANDWIDTHS]),
        compute_spread([WearSettings(method, erosion_px=erosion) for erosion in _EROSIONS_PX]),
    )
