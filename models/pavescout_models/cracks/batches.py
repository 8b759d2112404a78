"""A seeded mix of real and generated training crops."""

from dataclasses import dataclass

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels
from pavescout_models.cracks.crops import crop_example
from pavescout_models.cracks.examples import CrackExample
from pavescout_models.cracks.network import CRACK_STRIDE, PAVEMENT_STRIDE
from pavescout_models.cracks.swatches import Swatches
from pavescout_models.synthesis import airfield, backgrounds, hard_negatives, paving, repairs, terrain, vegetation
from pavescout_models.synthesis.distress import add_open_cracks, add_sealant, add_smooth_cracks
from pavescout_models.synthesis.transplant import transplant_cracks
from pavescout_models.training.recipe import CrackDataSource, CrackRecipe
from pavescout_models.training.sample import CROP_SIZE_PX, UNKNOWN, TrainingSample, crop_swatch, sample_log_uniform

_GENERATED_GSD_M = (0.0025, 0.012)
# In the order of drawing, each with its probability.
_UNDER_CRACKS = (
    (backgrounds.add_stains, 0.3),
    (paving.add_grooves, 0.025),
    (hard_negatives.add_manhole_cover, 0.07),
    (hard_negatives.add_kerb, 0.06),
    (backgrounds.add_paint, 0.3),
    (airfield.add_wide_paint, 0.04),
    (repairs.add_pothole, 0.04),
)
_OVER_CRACKS = (
    (hard_negatives.add_streaks, 0.08),
    (hard_negatives.add_branches, 0.08),
    (hard_negatives.add_structure, 0.05),
)


@dataclass(frozen=True)
class CrackTrainingDataset:
    recipe: CrackRecipe
    sources: list[tuple[CrackDataSource, list[CrackExample]]]
    swatches: Swatches


def make_batch(rng: np.random.Generator, dataset: CrackTrainingDataset) -> list[Array]:
    """Return the images, the line targets and the pavement targets, at the network's output strides."""
    samples = [make_sample(rng, dataset) for _ in range(dataset.recipe.batch_size)]
    line_targets = [
        [downsample_target(target, CRACK_STRIDE) for target in (s.crack, s.sealed, s.joint)] for s in samples
    ]
    pavement = [[downsample_target(sample.pavement, PAVEMENT_STRIDE)] for sample in samples]
    images = np.stack([sample.image for sample in samples])
    return [images, np.array(line_targets, np.float16), np.array(pavement, np.float16)]


def make_sample(rng: np.random.Generator, dataset: CrackTrainingDataset) -> TrainingSample:
    """Return a sample whose image is uint8."""
    gsd_m = sample_log_uniform(rng, *_GENERATED_GSD_M)
    generated_fraction = 1 - dataset.recipe.real_share
    is_real = rng.random() > generated_fraction
    is_augmented = not is_real or rng.random() < dataset.recipe.altered_share
    if is_real:
        sample = _crop_real(rng, dataset.sources, is_augmented)
        if rng.random() < generated_fraction and (sample.pavement == 1).all():
            _vary_real(rng, sample, dataset, gsd_m)
    elif (draw := rng.random()) < 0.17:
        ground = terrain.generate_rooftops(rng) if draw < 0.04 else make_other_ground(rng, dataset)
        sample = TrainingSample.from_background(ground, pavement=0)
    elif draw < 0.19 and dataset.swatches["cracked"]:
        sample = _crop_unlabelled_cracks(rng, dataset.swatches)
    elif draw < 0.25:
        sample = paving.generate_block_paving_sample(rng, gsd_m)
    else:
        sample = _generate_pavement(rng, dataset, gsd_m)
    if rng.random() < 0.5 * generated_fraction:
        backgrounds.add_shadow(rng, sample, gsd_m)
    if not is_real and gsd_m > 0.009 and rng.random() < 0.5:  # a coarser image, enlarged into the model's range
        coarse = cv2.resize(
            sample.image, (int(CROP_SIZE_PX / rng.uniform(1.3, 2.1)),) * 2, interpolation=cv2.INTER_AREA
        )
        sample.image = cv2.resize(coarse, (CROP_SIZE_PX, CROP_SIZE_PX), interpolation=cv2.INTER_CUBIC)
    sample.image = (backgrounds.apply_camera_effects if is_augmented else backgrounds.jitter_exposure)(
        rng, sample.image
    )
    return sample


def _crop_real(
    rng: np.random.Generator, sources: list[tuple[CrackDataSource, list[CrackExample]]], is_augmented: bool = True
) -> TrainingSample:
    weights = np.array([source.weight for source, _ in sources])
    source, examples = sources[rng.choice(len(weights), p=weights / weights.sum())]
    return crop_example(rng, examples[rng.integers(len(examples))], is_augmented, source.scale_range)


def _vary_real(rng: np.random.Generator, sample: TrainingSample, dataset: CrackTrainingDataset, gsd_m: float) -> None:
    if (draw := rng.random()) < 0.4:
        _add_low_sun(rng, sample)
    elif draw < 0.6 and (sample.concrete == 0).all():
        airfield.add_seal_coat(rng, sample)
    if (draw := rng.random()) < 0.25:
        add_open_cracks(rng, sample, gsd_m)
    elif draw < 0.5:
        _add_real_cracks(rng, sample, dataset)
    if rng.random() < 0.15:
        _add_vegetation(rng, sample, dataset.swatches)


def _add_low_sun(rng: np.random.Generator, sample: TrainingSample) -> None:
    """Shade the image as if dark meant deep."""
    heights = np.log(np.maximum(sample.image[..., 1], 0) + 10)
    heights = np.clip(heights - cv2.blur(heights, (15, 15)), -0.3, 0.2)
    light = rng.uniform(0.6, 2) * backgrounds.compute_hillshade(rng, heights, rng.uniform(0.5, 1.2))
    sample.image *= np.exp(light - rng.uniform(0, 0.5) * heights)[..., None]


def _add_real_cracks(rng: np.random.Generator, sample: TrainingSample, dataset: CrackTrainingDataset) -> None:
    if donors := [(source, examples) for source, examples in dataset.sources if source.all_pavement]:
        transplant_cracks(rng, sample, _crop_real(rng, donors))
    else:
        add_open_cracks(rng, sample, _GENERATED_GSD_M[0])


def _add_vegetation(rng: np.random.Generator, sample: TrainingSample, swatches: Swatches) -> None:
    is_line = (sample.crack > 0.9) & (sample.sealed != 1)
    if 0 < is_line.mean() < 0.07:
        distance = cv2.distanceTransform((~is_line).view(np.uint8), cv2.DIST_L2, 3) + ~is_line
        vegetation.add_vegetation(rng, sample, distance, _make_foliage(rng, swatches))


def _make_foliage(rng: np.random.Generator, swatches: Swatches) -> Pixels:
    is_real = swatches["vegetation"] and rng.random() < 0.6
    return vegetation.generate_foliage(rng, crop_swatches(rng, swatches["vegetation"]) if is_real else None)


def _generate_pavement(rng: np.random.Generator, dataset: CrackTrainingDataset, gsd_m: float) -> TrainingSample:
    is_concrete, sealant = rng.random() < 0.4, dataset.recipe.sealant
    sample = make_concrete(rng, dataset, gsd_m) if is_concrete else make_asphalt(rng, dataset)
    if rng.random() < 0.4:
        backgrounds.add_weathering(rng, sample)
    if rng.random() < 0.1:
        airfield.add_crazing(rng, sample)
    add_repairs(rng, sample, dataset, gsd_m, 0.1)
    for add, probability in _UNDER_CRACKS:
        if rng.random() < probability:
            add(rng, sample, gsd_m)
    if not is_concrete and rng.random() < 0.22:
        airfield.add_straight_crack(rng, sample, gsd_m, sealant == "labelled")
    if (draw := rng.random()) < 0.32:
        add_smooth_cracks(rng, sample, gsd_m, 0.6 if is_concrete else 0.2, sealant == "labelled")
    elif draw < 0.5:
        add_open_cracks(rng, sample, gsd_m)
    elif draw < 0.68:
        _add_real_cracks(rng, sample, dataset)
    elif draw < 0.82:
        airfield.add_wide_crack(rng, sample, gsd_m)
    if rng.random() < 0.2:
        _add_vegetation(rng, sample, dataset.swatches)
    if sealant != "absent" and rng.random() < 0.2:
        add_sealant(rng, sample, gsd_m, is_labelled=sealant == "labelled")
        if rng.random() < 0.4:
            airfield.add_sealant_gloss(rng, sample)
    if rng.random() < 0.08:
        vegetation.add_litter(rng, sample, _make_foliage(rng, dataset.swatches))
    if rng.random() < 0.17:
        backgrounds.add_verge(rng, sample, make_other_ground(rng, dataset))
    for add, probability in _OVER_CRACKS:
        if rng.random() < probability:
            add(rng, sample, gsd_m)
    return sample


def add_repairs(
    rng: np.random.Generator, sample: TrainingSample, dataset: CrackTrainingDataset, gsd_m: float, probability: float
) -> None:
    while rng.random() < probability:
        swatches = dataset.swatches["pavement"]
        is_real = swatches and rng.random() < 0.5
        material = crop_swatches(rng, swatches) if is_real else backgrounds.generate_asphalt(rng)
        repairs.add_patch(rng, sample, material, gsd_m)


def _crop_real_surface(rng: np.random.Generator, dataset: CrackTrainingDataset, surface: str) -> TrainingSample | None:
    """Return a crop that is labelled as `surface` throughout, if the first one drawn is."""
    sources = [(source, examples) for source, examples in dataset.sources if source.surface == surface]
    sample = _crop_real(rng, sources) if sources else None
    return sample if sample and (sample.pavement == (surface != "other")).all() else None


def make_asphalt(rng: np.random.Generator, dataset: CrackTrainingDataset) -> TrainingSample:
    sample = _crop_real_surface(rng, dataset, "asphalt") if rng.random() < 0.35 else None
    if sample is None:
        swatches = dataset.swatches["pavement"]
        image = crop_swatches(rng, swatches) if swatches and rng.random() < 0.4 else backgrounds.generate_asphalt(rng)
        sample = TrainingSample.from_background(image, pavement=1)
    if rng.random() < 0.22:
        airfield.add_seal_coat(rng, sample)
    sample.concrete[:] = 0
    return sample


def make_concrete(rng: np.random.Generator, dataset: CrackTrainingDataset, gsd_m: float) -> TrainingSample:
    sample = _crop_real_surface(rng, dataset, "concrete") if rng.random() < 0.25 else None
    if sample is None:
        swatches = dataset.swatches["concrete"]
        image = crop_swatches(rng, swatches) if swatches and rng.random() < 0.25 else paving.generate_concrete(rng)
        sample = TrainingSample.from_background(image, pavement=1)
        if rng.random() < 0.35:  # soiled by traffic, and worn to the aggregate
            sample.image *= np.float32(rng.uniform(0.55, 0.9))
            airfield.add_exposed_stones(rng, sample)
    airfield.add_slab_joints(rng, sample, gsd_m)
    sample.concrete[:] = 1
    return sample


def _crop_unlabelled_cracks(rng: np.random.Generator, swatches: Swatches) -> TrainingSample:
    sample = TrainingSample.from_background(crop_swatches(rng, swatches["cracked"]), pavement=1)
    sample.crack[:], sample.concrete[:] = UNKNOWN, 0
    green = sample.image[..., 1]
    sample.sealed[green < 0.8 * cv2.blur(green, (15, 15))] = 0  # no dark line there is sealant
    return sample


def make_other_ground(rng: np.random.Generator, dataset: CrackTrainingDataset) -> Pixels:
    swatches = dataset.swatches["other"] + dataset.swatches["vegetation"]
    if (draw := rng.random()) < 0.15 and (real := _crop_real_surface(rng, dataset, "other")):
        return real.image
    if draw > 0.55 or not swatches:
        generators = (
            backgrounds.generate_grass,
            terrain.generate_water,
            terrain.generate_stones,
            terrain.generate_roof,
        )
        return generators[rng.choice(len(generators), p=(0.22, 0.36, 0.18, 0.24))](rng)
    ground = crop_swatches(rng, swatches)
    # Bare trees are grey too. A grey lawn, though, would look like weathered asphalt.
    if rng.random() < 0.3 and np.abs(np.diff(ground[::3, ::3, 1])).mean() > 0.075 * ground.mean():
        ground += (ground.mean(axis=2, keepdims=True) - ground) * np.float32(rng.uniform(0.5, 0.95))
    mean = ground.mean()
    return np.asarray(mean + (ground - mean) * np.float32(rng.uniform(1, 1.5)))


def crop_swatches(rng: np.random.Generator, swatches: list[Pixels]) -> Pixels:
    """Large swatches hold more variety, and so are drawn more often."""
    weights = np.array([swatch.size for swatch in swatches]) ** 0.4
    return crop_swatch(rng, swatches[rng.choice(len(weights), p=weights / weights.sum())])


def downsample_target(target: Array, stride: int) -> Array:
    """Return the mean of each block's known pixels."""
    size = (CROP_SIZE_PX // stride, CROP_SIZE_PX // stride)
    known = cv2.resize((target >= 0).astype(np.float32), size, interpolation=cv2.INTER_AREA)
    total = cv2.resize(np.maximum(target, 0), size, interpolation=cv2.INTER_AREA)
    return np.where(known >= 0.5, total / np.maximum(known, 0.5), np.float32(UNKNOWN))
