"""Estimates a crack's width by modelling its profile as a blurred dark band.

A narrow black crack and a wider grey one have similar profiles, so the estimate and its limits come from the posterior
over a grid of widths, darknesses and blurs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtr

from pavescout.arrays import Array
from pavescout.cracks.profiles import PROFILE_STEP_PX, CrackProfiles, compute_profile_offsets
from pavescout.storage.records.findings import MIN_RESOLVED_WIDTH_PX

_BLUR_SIGMAS_PX = np.geomspace(0.35, 1.8, 14)
# Width variation along a crack softens its profile, which must not be attributed to blur.
_WIDTH_VARIATION_FACTORS = np.array([0.82, 1.18])
_BATCH_SIZE = 128  # keeps a batch in the CPU cache


@dataclass(frozen=True)
class _WidthModelParameters:
    width_grid_size: int = 90
    min_width_px: float = 0.1
    blur_prior_px: float = 0.55
    blur_prior_log_sigma: float = 0.25
    model_error_fraction: float = 0.025  # of the peak attenuation; no crack is an exact band, however long the average
    max_darkness: float = 0.97
    darkness_prior_mean: float = 0.68
    darkness_prior_sigma: float = 0.18
    tail_probability: float = 0.05
    min_uncertainty_px: float = 0.5
    min_uncertainty_fraction: float = 0.1
    max_background_range: float = 0.2
    max_blur_sample_count: int = 768  # the segments that estimate an image's blur
    min_blur_log_prior: float = -25  # relative to the most probable blur; less probable ones are not evaluated


_PARAMETERS = _WidthModelParameters()


def fit_widths(profiles: CrackProfiles) -> Array:
    """Return the lower limit, estimate and upper limit of each segment's width, in pixels."""
    widths, templates = _build_templates(profiles.attenuation.shape[1])
    profiles = _flatten_background(profiles)
    blur_log_prior = _estimate_blur_log_prior(profiles, templates)
    is_probable = blur_log_prior.max(axis=0) > _PARAMETERS.min_blur_log_prior
    tail, batches = _PARAMETERS.tail_probability, []
    for batch, log_likelihood, log_posterior in _fit_templates(profiles, templates[is_probable]):
        log_prior = blur_log_prior[batch, is_probable, None]
        # The limits omit the darkness prior, since dust can make a wide crack pale.
        limits = _compute_quantiles(log_likelihood + log_prior, widths, tail, 1 - tail)
        batches.append([*_compute_quantiles(log_posterior + log_prior, widths, 0.5), *limits])
    estimate, low, high = np.hstack(batches)
    margin = np.maximum(_PARAMETERS.min_uncertainty_px, _PARAMETERS.min_uncertainty_fraction * estimate)
    low = np.minimum(low, estimate - margin).clip(min=0)
    high = np.maximum(high, estimate + margin).clip(min=MIN_RESOLVED_WIDTH_PX)
    return np.column_stack([low, estimate, high])


def _estimate_blur_log_prior(profiles: CrackProfiles, templates: Array) -> Array:
    """Return each segment's log prior over the blurs, whose maximum is 0.

    All cracks in an image have the same blur, so the distinct ones constrain it for the others.
    """
    count = len(profiles.attenuation)
    indices = np.arange(0, count, -(-count // _PARAMETERS.max_blur_sample_count))
    evidence = np.zeros((count, len(_BLUR_SIGMAS_PX)))
    for batch, _, log_posterior in _fit_templates(CrackProfiles(*(rows[indices] for rows in profiles)), templates):
        log_weight_sums = np.log(_to_relative_weights(log_posterior, axis=2).sum(axis=2))
        evidence[indices[batch]] = log_posterior.max(axis=2) + log_weight_sums
    log_prior = (evidence.sum(axis=0) - evidence) * count**0.5 / len(indices)
    log_prior -= 0.5 * (np.log(_BLUR_SIGMAS_PX / _PARAMETERS.blur_prior_px) / _PARAMETERS.blur_prior_log_sigma) ** 2
    return np.asarray(log_prior - log_prior.max(axis=1, keepdims=True), np.float32)


def _flatten_background(profiles: CrackProfiles) -> CrackProfiles:
    """Remove a step in brightness, at paint or a shadow's edge, which would otherwise be fitted as a wide band."""
    brightness = np.maximum(1 - profiles.attenuation, 1e-3)
    left, right = (np.maximum.accumulate(brightness[:, ::step], axis=1)[:, ::step] for step in (1, -1))
    background = np.minimum(left, right)  # the profile with its dips filled
    is_uneven = np.ptp(background, axis=1) > _PARAMETERS.max_background_range + 4 * profiles.standard_error
    attenuation = np.where(is_uneven[:, None], 1 - brightness / background, profiles.attenuation)
    return profiles._replace(attenuation=attenuation)


@lru_cache(maxsize=16)
def _build_templates(sample_count: int) -> tuple[Array, Array]:
    """Return the candidate widths, and their profiles as blurs x widths x samples."""
    offsets = compute_profile_offsets(sample_count)
    widths = np.geomspace(_PARAMETERS.min_width_px, 1.3 * float(offsets[-1]), _PARAMETERS.width_grid_size)
    half_widths = np.multiply.outer(_WIDTH_VARIATION_FACTORS, widths / 2)[:, None, :, None]
    edges = [ndtr((offsets + side * half_widths) / _BLUR_SIGMAS_PX[:, None, None]) for side in (1, -1)]
    templates = np.mean(edges[0] - edges[1], axis=0)
    # Project out the linear illumination trend, which carries no evidence of width.
    trend_basis, _ = np.linalg.qr(np.column_stack([offsets**0, offsets]))
    return widths, (templates - templates @ trend_basis @ trend_basis.T).astype(np.float32)


def _fit_templates(profiles: CrackProfiles, templates: Array) -> Iterator[tuple[slice, Array, Array]]:
    """Yield each batch's log likelihood, without and with the darkness prior, as segments x blurs x widths."""
    energy, columns = np.sum(templates**2, axis=2), templates.reshape(-1, templates.shape[2]).T
    model_error = _PARAMETERS.model_error_fraction * profiles.attenuation.max(axis=1)
    weights = (PROFILE_STEP_PX / 2 / (profiles.standard_error**2 + model_error**2 + 1e-6)).astype(np.float32)
    for start in range(0, len(weights), _BATCH_SIZE):
        batch = slice(start, start + _BATCH_SIZE)
        correlation = (profiles.attenuation[batch] @ columns).reshape(-1, *energy.shape)
        darkness = np.clip(correlation / energy, 0, _PARAMETERS.max_darkness)
        log_likelihood = darkness * (2 * correlation - darkness * energy) * weights[batch, None, None]
        darkness_error = (darkness - _PARAMETERS.darkness_prior_mean) ** 2
        yield batch, log_likelihood, log_likelihood - darkness_error * (0.5 / _PARAMETERS.darkness_prior_sigma**2)


def _to_relative_weights(log_weights: Array, axis: int | tuple[int, int]) -> Array:
    """Return weights whose maximum is 1. The floor avoids slow denormal arithmetic."""
    log_ratios = log_weights - log_weights.max(axis=axis, keepdims=True)
    return np.asarray(np.exp(np.maximum(log_ratios, -50)))


def _compute_quantiles(log_weights: Array, widths: Array, *quantiles: float) -> Array:
    weights = _to_relative_weights(log_weights, axis=(1, 2)).sum(axis=1).astype(float)
    distributions = (np.cumsum(weights, axis=1) - weights / 2) / weights.sum(axis=1, keepdims=True)
    # Offsetting each distribution by its row index makes them one increasing sequence.
    rows = np.arange(len(weights))
    targets = np.clip(np.reshape(quantiles, (-1, 1)), distributions[:, 0], distributions[:, -1]) + rows
    return np.asarray(np.interp(targets, (distributions + rows[:, None]).ravel(), np.tile(widths, len(rows))))
