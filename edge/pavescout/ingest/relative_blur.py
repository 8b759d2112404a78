"""Detection of linear motion blur from the cepstrum of a photo's patches.

Constant motion over L pixels puts periodic zeros in the spectrum, and so a negative cepstral peak
at a distance of L. Directional texture, such as brushed concrete, has no such peak.
"""

from dataclasses import dataclass

import numpy as np

from pavescout.arrays import Array


@dataclass(frozen=True)
class SmearParameters:
    min_length_px: float = 6.5
    max_length_px: float = 50.0
    min_peak_depth: float = 0.008
    min_depth_length_product_px: float = 0.13  # Short blur has a deeper peak, but texture disturbs short lags most.
    min_peak_to_noise_ratio: float = 6.0  # The noise is the cepstrum's standard deviation within the length range.


_PARAMETERS = SmearParameters()


def estimate_smear_length_px(patches: Array) -> float | None:
    """Return the blur length common to the square `patches`, or None if there is no clear peak."""
    side_px = patches.shape[1]
    window = np.outer(*[np.hanning(side_px)] * 2).astype(np.float32)
    spectra = np.fft.rfft2((patches - patches.mean(axis=(1, 2), keepdims=True)) * window)
    cepstrum = np.fft.fftshift(np.fft.irfft2(np.log1p(np.abs(spectra)).mean(axis=0)))
    lags_px = np.hypot(*(np.indices(cepstrum.shape) - side_px // 2))
    in_range = (lags_px >= _PARAMETERS.min_length_px) & (lags_px <= _PARAMETERS.max_length_px)
    values, lags_px = cepstrum[in_range], lags_px[in_range]
    depth, length_px = -values.min(), float(lags_px[values.argmin()])
    threshold = max(
        _PARAMETERS.min_peak_depth,
        _PARAMETERS.min_depth_length_product_px / length_px,
        _PARAMETERS.min_peak_to_noise_ratio * values.std(),
    )
    return length_px if depth > threshold else None
