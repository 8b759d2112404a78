"""Kernel density estimation for levels from 0 to 255, and four methods of thresholding them into two classes."""

from typing import NamedTuple

import cv2
import numpy as np

from pavescout.arrays import Array

GREY_LEVELS = np.arange(256.0)

_LEVEL_POWERS = GREY_LEVELS ** np.arange(3)[:, None]
_MIN_VARIANCE = 0.25
_MAX_ITERATIONS = 200
_CONVERGENCE_TOLERANCE = 0.02  # of a level


class TwoClassMixture(NamedTuple):
    """Two Gaussians in order of their means, and the threshold between them."""

    weights: Array
    means: Array
    sigmas: Array
    threshold: float

    def compute_densities(self) -> Array:
        """Return the weighted density of each Gaussian at each level."""
        z_scores = (GREY_LEVELS - self.means[:, None]) / self.sigmas[:, None]
        peaks = self.weights / self.sigmas / np.sqrt(2 * np.pi)
        return np.asarray(peaks[:, None] * np.exp(-0.5 * z_scores**2))


def compute_histogram(levels: Array) -> Array:
    """Return the normalised histogram of the uint8 `levels`."""
    return np.bincount(levels, minlength=len(GREY_LEVELS)) / len(levels)


def compute_silverman_bandwidth(histogram: Array, sample_count: int) -> float:
    _, mean, mean_square = _LEVEL_POWERS @ histogram
    low, high = np.searchsorted(np.cumsum(histogram), (0.25, 0.75))
    spread = min(np.sqrt(max(mean_square - mean**2, 0)), (high - low) / 1.34)
    return float(max(0.9 * spread * sample_count**-0.2, 0.5))


def estimate_density(histogram: Array, bandwidth: float) -> Array:
    """Return the Gaussian kernel density estimate. Levels are integers, so binning adds no error."""
    density = cv2.GaussianBlur(histogram[None], (0, 0), bandwidth, borderType=cv2.BORDER_CONSTANT)[0]
    return np.asarray(density / density.sum())


def threshold_by_otsu(histogram: Array) -> TwoClassMixture:
    """Maximise the between-class variance. Of tied maxima, take the middle; `cv2.threshold` takes the first."""
    lower_weight, moment = np.cumsum(histogram), np.cumsum(histogram * GREY_LEVELS)
    variance = (moment[-1] * lower_weight - moment) ** 2 / np.maximum(lower_weight * (1 - lower_weight), 1e-12)
    return _split_at_threshold(histogram, float(np.flatnonzero(variance >= variance.max() * (1 - 1e-9)).mean()) + 0.5)


def threshold_by_kmeans(histogram: Array) -> TwoClassMixture:
    mixture = _split_at_threshold(histogram, float(histogram @ GREY_LEVELS))
    for _ in range(_MAX_ITERATIONS):
        if (midpoint := float(mixture.means.mean())) == mixture.threshold:
            break
        mixture = _split_at_threshold(histogram, midpoint)
    return mixture


def fit_mixture(density: Array) -> TwoClassMixture:
    """Fit two Gaussians to `density` by EM, and set the Bayes threshold."""
    mixture = threshold_by_kmeans(density)
    for _ in range(_MAX_ITERATIONS):
        previous, mixture = mixture, _estimate_components(_compute_responsibilities(mixture) * density)
        if np.abs(mixture.means - previous.means).max() < _CONVERGENCE_TOLERANCE:
            break
    order = np.argsort(mixture.means)
    mixture = TwoClassMixture(mixture.weights[order], mixture.means[order], mixture.sigmas[order], 0)
    return mixture._replace(threshold=_find_bayes_threshold(mixture, density))


def fit_constrained_mixture(density: Array, lower_mean: float, min_separation: float) -> TwoClassMixture:
    """Fit two Gaussians by EM, with the lower fixed at `lower_mean` and the upper at least `min_separation` above it.

    Either class may be empty. They share one variance, since a pixel on the edge of a flake is equally likely to be
    mostly paint or mostly pavement.
    """
    min_upper_mean = lower_mean + min_separation
    upper_mean = max(min_upper_mean, float(np.searchsorted(np.cumsum(density), 0.95)))
    weight, variance = 0.5, ((upper_mean - lower_mean) / 4) ** 2
    moments = _LEVEL_POWERS @ density
    for _ in range(_MAX_ITERATIONS):
        slope, midpoint = (upper_mean - lower_mean) / variance, (upper_mean + lower_mean) / 2
        threshold = midpoint - np.log(weight / (1 - weight)) / slope
        responsibilities = 0.5 + 0.5 * np.tanh((GREY_LEVELS - threshold) * (slope / 2))
        upper_moments = _LEVEL_POWERS @ (density * responsibilities)
        upper_mass, upper_sum, upper_squares = upper_moments.tolist()
        lower_mass, lower_sum, lower_squares = moments - upper_moments
        previous_mean, upper_mean = upper_mean, max(min_upper_mean, upper_sum / (upper_mass + 1e-12))
        weight = min(max(upper_mass, 1e-4), 1 - 1e-4)
        variance = upper_squares - 2 * upper_mean * upper_sum + upper_mean**2 * upper_mass + _MIN_VARIANCE
        variance += lower_squares - 2 * lower_mean * lower_sum + lower_mean**2 * lower_mass
        if abs(upper_mean - previous_mean) < 10 * _CONVERGENCE_TOLERANCE:
            break
    # Where one class is nearly empty, its weight would push the threshold into the other.
    threshold = np.clip(threshold, *np.interp((0.45, 0.55), (0, 1), (lower_mean, upper_mean)))
    weights, means = np.array([1 - weight, weight]), np.array([lower_mean, upper_mean])
    return TwoClassMixture(weights, means, np.full(2, np.sqrt(variance)), float(threshold))


def compute_fit_errors(mixture: TwoClassMixture, density: Array) -> tuple[float, float]:
    """Return the integrated absolute and squared errors of `mixture` against `density`."""
    error = mixture.compute_densities().sum(axis=0) - density
    return float(np.abs(error).sum()), float(np.square(error).sum())


def _split_at_threshold(histogram: Array, threshold: float) -> TwoClassMixture:
    lower = threshold > GREY_LEVELS
    return _estimate_components(np.array([lower, ~lower]) * histogram)._replace(threshold=threshold)


def _estimate_components(class_histograms: Array) -> TwoClassMixture:
    weights, totals, squares = _LEVEL_POWERS @ (class_histograms.T + 1e-12)
    means = totals / weights
    variances = np.maximum(squares / weights - means**2, _MIN_VARIANCE)
    return TwoClassMixture(weights, means, np.sqrt(variances), 0)


def _compute_responsibilities(mixture: TwoClassMixture) -> Array:
    densities = mixture.compute_densities() + 1e-300
    return np.asarray(densities / densities.sum(axis=0))


def _find_bayes_threshold(mixture: TwoClassMixture, density: Array) -> float:
    """Return the level of equal posterior probability that is nearest to the minimum of `density` between the means."""
    first, last = np.rint(mixture.means).astype(int)
    valley = first + np.argmin(density[first : last + 1])
    z_scores = (GREY_LEVELS - mixture.means[:, None]) / mixture.sigmas[:, None]
    lower, upper = np.log(mixture.weights / mixture.sigmas)[:, None] - 0.5 * z_scores**2
    crossings = np.flatnonzero(np.diff(lower > upper)) + 0.5
    return float(min(crossings, key=lambda level: abs(level - valley), default=valley))
