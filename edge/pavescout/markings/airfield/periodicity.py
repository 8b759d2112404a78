"""Finds the period of stripes and dashes, so that their gaps do not count as lost paint."""

import cv2
import numpy as np

from pavescout.arrays import Array

_MIN_MODULATION = 0.4  # the fundamental's amplitude over the mean; equal stripes and gaps give 1.27
_MIN_PEAK_RATIO = 6.0  # of the fundamental's power to the median power
_STRIPE_PERIODS_M = (0.15, 0.9)
_CHUNK_LENGTH_M = 3.0
_PHASE_BIN_COUNT = 16


def fit_phases(profiles: Array, min_period: float, max_period: float) -> Array | None:
    """Return the phase in cycles of each sample of `profiles`, or None if its rows share no period in the given range.

    Each row has its own offset, and its maxima are at integer phases.
    """
    sample_count = profiles.shape[1]
    max_period = min(max_period, sample_count / 2.2)
    if max_period <= min_period or (mean := profiles.mean()) <= 0:
        return None
    frequencies = np.arange(1 / max_period, 1 / min_period, 1 / (16 * sample_count))
    cycles = np.outer(np.arange(sample_count), frequencies)
    spectra = (profiles - profiles.mean(axis=1, keepdims=True)) @ np.exp(-2j * np.pi * cycles) * 2 / sample_count
    powers = np.mean(np.abs(spectra) ** 2, axis=0)
    peak = int(powers.argmax())
    # Flaking has power at low frequencies too, but its phase is random from one row to the next.
    products = spectra[1:, peak] * spectra[:-1, peak].conj()
    is_coherent = len(profiles) < 3 or products.real.sum() > 0.5 * np.abs(products).sum()
    if not is_coherent or powers[peak] < max((_MIN_MODULATION * mean) ** 2, _MIN_PEAK_RATIO * np.median(powers)):
        return None
    return np.asarray(cycles[:, peak] + np.angle(spectra[:, peak, None]) / (2 * np.pi))


def find_stripe_cores(contrast: Array, cell_m: float) -> Array | None:
    """Return the mask of the stripes' fully painted rows in the `contrast` of a bar, or None if the bar is solid.

    The phase is fitted along the bar in chunks, since the photos' poses differ by a part of a stripe's width.
    """
    chunk_count = max(1, round(contrast.shape[1] * cell_m / _CHUNK_LENGTH_M))
    profiles = cv2.resize(contrast, (chunk_count, len(contrast)), interpolation=cv2.INTER_AREA).T
    phases = fit_phases(profiles, *(max(period_m / cell_m, 3) for period_m in _STRIPE_PERIODS_M))
    if phases is None:
        return None
    bins = np.rint(phases * _PHASE_BIN_COUNT).astype(int) % _PHASE_BIN_COUNT
    folded = np.bincount(bins.ravel(), profiles.ravel()) / np.maximum(np.bincount(bins.ravel()), 1)
    is_core = (folded > 0.93 * folded.max())[bins]
    return cv2.resize(is_core.T.astype(np.uint8), contrast.shape[::-1], interpolation=cv2.INTER_NEAREST).view(bool)
