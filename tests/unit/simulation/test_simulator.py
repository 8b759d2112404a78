"""Rendering of simulated scenes."""

import numpy as np

from pavescout.simulation.render import render_scene
from pavescout.simulation.scene import Scene, SceneSpec, make_orthophoto_view


def test_cracks_are_rendered_at_their_ground_truth_positions():
    scene = Scene.from_seed(SceneSpec(10, 6), seed=2)
    view = make_orthophoto_view(scene, 0.006)
    grey = render_scene(scene, view).mean(axis=2)

    def sample_brightness(points):
        columns, rows = view.to_pixels(points).round().astype(int).T
        return grey[rows, columns]

    for crack in scene.true_cracks:
        direction = (crack.points[-1] - crack.points[0]) / crack.length_m
        background_points = crack.points + 0.2 * np.array([-direction[1], direction[0]])
        assert np.median(sample_brightness(crack.points) / sample_brightness(background_points)) < 0.75
