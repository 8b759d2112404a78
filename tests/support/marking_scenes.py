"""Simulated scenes for the tests of marking detection and training."""

from dataclasses import replace

import shapely

from pavescout.inference.crop import Crop
from pavescout.markings.detection.stage import detect_markings
from pavescout.markings.merging.fragments import ViewMarkings
from pavescout.markings.merging.merge import merge_view_markings
from pavescout.settings import WearSettings
from pavescout.simulation import scene as simulated
from pavescout.simulation.scene import Scene, SceneSpec
from pavescout.storage.records.analysis import AnalysisTask

# Defined independently of the templates that arrows are matched against.
LEFT_ARROW = shapely.Polygon(
    [(0, 0), (3.6, 0), (4.1, 0.5), (5, 0.5), (4, 0.95), (2.7, 0.5), (3.5, 0.5), (3.2, 0.18), (0, 0.18)]
)


def detect_and_merge(pixels, view, networks):
    task = AnalysisTask("", 0, view.box, view.pixel_m)
    observations = detect_markings(task, Crop(view.box, pixels), networks, WearSettings())
    return merge_view_markings([ViewMarkings(view, view.footprint, observations)], None)


def make_marking_scene(*markings, seed=5):
    """Return a scene with only `markings`, each `(category, colour, outline, wear)`."""
    scene = Scene.from_seed(SceneSpec(9, 4), seed)
    rotation = simulated.make_bearing_rotation(scene.bearing_deg)
    simulated_markings = [
        simulated.SimulatedMarking(
            category, colour, shapely.transform(shape, lambda xy: (xy - (2.5, 0)) @ rotation), wear
        )
        for category, colour, shape, wear in markings
    ]
    return replace(scene, markings=simulated_markings, cracks=[], shadows=[])
