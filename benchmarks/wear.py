"""The time to rate a marking, and the wear estimators side by side, on simulated scenes."""

import time

import numpy as np

from benchmarks.simulated_markings import SCENE_SPECS
from pavescout.inference.crop import Crop
from pavescout.inference.networks import load_networks
from pavescout.markings.wear.estimation import estimate_wear
from pavescout.markings.wear.method_comparison import compare_estimators
from pavescout.settings import AnalysisSettings, WearSettings
from pavescout.simulation.render import render_scene
from pavescout.simulation.scene import Scene, make_orthophoto_view
from pavescout.storage.records.analysis import AnalysisTask
from pavescout_models.evaluation.markings import extract_wear_samples


def measure_cpu_ms(sample):
    start_s = time.process_time()
    estimate_wear(sample, WearSettings())
    return 1000 * (time.process_time() - start_s)


def main():
    networks, samples = load_networks(AnalysisSettings()), []
    for seed in (9300, 9301):
        scene = Scene.from_seed(SCENE_SPECS[0], seed)
        view = make_orthophoto_view(scene, 0.005)
        crop = Crop(view.box, render_scene(scene, view))
        samples += extract_wear_samples(AnalysisTask("", 0, view.box, view.pixel_m), crop, networks)
    median_ms, max_ms = np.percentile([measure_cpu_ms(sample) for sample in samples], (50, 100))
    print(f"{len(samples)} markings at 5 mm: median {median_ms:.2f} ms of CPU, slowest {max_ms:.1f}")
    for method, score in compare_estimators(samples).items():
        print(f"{method:12}", *(f"{name} {value:.4f}" for name, value in score._asdict().items()))


if __name__ == "__main__":
    main()
