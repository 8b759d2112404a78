"""A seeded mix of real and generated crops for the coarse branch, each several metres wide."""

import cv2
import numpy as np

from pavescout.arrays import Array
from pavescout.storage.records.models import SURFACE_CLASSES
from pavescout_models.cracks import batches
from pavescout_models.cracks.batches import CrackTrainingDataset
from pavescout_models.cracks.crops import crop_example
from pavescout_models.cracks.network import COARSE_FACTOR, COARSE_STRIDE
from pavescout_models.synthesis import airfield, backgrounds, hard_negatives, paving, repairs, terrain
from pavescout_models.synthesis.distress import add_open_cracks, add_sealant
from pavescout_models.training.recipe import CRACK_RESOLUTION_MM
from pavescout_models.training.sample import CROP_SIZE_PX, TrainingSample, sample_log_uniform

_SUPERSAMPLING = 2  # samples are drawn this much finer than the branch sees them, so that thin lines are faint
_SCALE = _SUPERSAMPLING / COARSE_FACTOR
_REAL_FRACTION = 0.58
# In the order of drawing, each with its probability.
_LAYERS = (
    (backgrounds.add_stains, 0.35),
    (backgrounds.add_paint, 0.45),
    (airfield.add_wide_paint, 0.2),
    (airfield.add_rubber, 0.12),
    (add_open_cracks, 0.35),
    (repairs.add_pothole, 0.1),
    (hard_negatives.add_manhole_cover, 0.08),
    (hard_negatives.add_kerb, 0.06),
    (repairs.add_object_shadow, 0.12),
    (hard_negatives.add_structure, 0.08),
)


def make_surface_batch(rng: np.random.Generator, dataset: CrackTrainingDataset) -> list[Array]:
    """Return the images at the coarse branch's resolution, and the targets of `SURFACE_CLASSES`."""
    images, targets = [], []
    for _ in range(dataset.recipe.batch_size):
        sample = _crop_real(rng, dataset) if rng.random() < _REAL_FRACTION else _generate_sample(rng, dataset)
        if rng.random() < 0.15:
            backgrounds.add_shadow(rng, sample, 0.015)
        image = backgrounds.apply_camera_effects(rng, sample.image)
        images.append(cv2.resize(image, (CROP_SIZE_PX // _SUPERSAMPLING,) * 2, interpolation=cv2.INTER_AREA))
        stride = _SUPERSAMPLING * COARSE_STRIDE
        targets.append([batches.downsample_target(getattr(sample, name), stride) for name in SURFACE_CLASSES])
    return [np.stack(images), np.array(targets, np.float16)]


def _crop_real(rng: np.random.Generator, dataset: CrackTrainingDataset) -> TrainingSample:
    """Close-ups are drawn less often, since they show little context. Images with a patch are drawn more often."""
    weights = np.array([source.weight * (0.4 if source.all_pavement else 1) for source, _ in dataset.sources])
    source, examples = dataset.sources[rng.choice(len(weights), p=weights / weights.sum())]
    candidates = [examples[index] for index in rng.integers(len(examples), size=2)]
    example = max(candidates, key=lambda candidate: len(candidate.area_points) > 0)
    min_scale, max_scale = source.scale_range
    return crop_example(rng, example, True, (_SCALE * min_scale, _SCALE * min(max_scale, 1.6)))


def _generate_sample(rng: np.random.Generator, dataset: CrackTrainingDataset) -> TrainingSample:
    gsd_m = sample_log_uniform(rng, *CRACK_RESOLUTION_MM) / 1000 / _SCALE
    if (draw := rng.random()) < 0.28:
        ground = terrain.generate_rooftops(rng) if draw < 0.08 else batches.make_other_ground(rng, dataset)
        return TrainingSample.from_background(ground, pavement=0)
    if draw < 0.3:
        return paving.generate_block_paving_sample(rng, gsd_m)
    if draw < 0.35 and dataset.swatches["slabs"]:
        sample = TrainingSample.from_background(batches.crop_swatches(rng, dataset.swatches["slabs"]), pavement=1)
        sample.concrete[:] = 1
        return sample
    is_concrete = draw < 0.62
    sample = batches.make_concrete(rng, dataset, gsd_m) if is_concrete else batches.make_asphalt(rng, dataset)
    batches.add_repairs(rng, sample, dataset, gsd_m, 0.3)
    for add, probability in _LAYERS:
        if rng.random() < probability:
            add(rng, sample, gsd_m)
    if not is_concrete and rng.random() < 0.35:
        airfield.add_straight_crack(rng, sample, gsd_m, can_be_sealed=True)
    if rng.random() < 0.12:
        add_sealant(rng, sample, gsd_m, is_labelled=True)
    if rng.random() < 0.25:
        backgrounds.add_verge(rng, sample, batches.make_other_ground(rng, dataset))
    return sample
