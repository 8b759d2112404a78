"""Selection of the image pairs to match."""

from pavescout.pose.alignment.pair_selection import select_image_pairs
from pavescout.simulation.flight import FlightSpec, simulate_flight
from pavescout.simulation.scene import Scene, SceneSpec


def test_pairs_link_strips_and_are_linear_in_photo_count():
    scene = Scene.from_seed(SceneSpec(length_m=200), seed=1)
    flight = FlightSpec(
        (1200, 800), 10, overlap=0.9, gnss_noise_m=0.4, attitude_noise_deg=1, slope=0.02, takeoff_above_m=2
    )
    views = [shot.view for shot in simulate_flight(scene, flight)[1]]
    pairs = select_image_pairs(views)
    assert len(pairs) < 3 * len(views)
    assert sum(first < len(views) / 2 <= second for first, second in pairs) > len(views) / 3
