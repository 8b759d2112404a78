"""Seeded noise in one and two dimensions."""

import numpy as np
from scipy import fft

from pavescout.arrays import Array


def generate_noise_2d(rng: np.random.Generator, size_px: int, sigma_px: float, spectral_exponent: float = 0.0) -> Array:
    """Return a seamlessly tiling square of unit-variance noise.

    Detail finer than `sigma_px` is attenuated. A `spectral_exponent` of 0 is white noise; 1 or more is cloud-like.
    """
    frequency = np.hypot(fft.fftfreq(size_px)[:, None], fft.rfftfreq(size_px)).astype(np.float32)
    frequency[0, 0] = np.inf
    gain = np.exp(-2 * (np.pi * sigma_px * frequency) ** 2) / frequency**spectral_exponent
    noise = fft.irfft2(fft.rfft2(rng.standard_normal((size_px, size_px), np.float32)) * gain)
    return np.asarray(noise / noise.std(), np.float32)


def generate_noise_1d(rng: np.random.Generator, distances: Array, wavelength: float) -> Array:
    """Return piecewise linear noise of about unit variance at the ascending `distances`."""
    knots = np.cumsum(rng.uniform(0.4, 1.6, int(2.5 * distances[-1] / wavelength) + 4)) * wavelength
    return np.asarray(np.interp(distances, knots - knots[1], rng.standard_normal(len(knots))))
