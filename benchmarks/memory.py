"""The daemon's memory over one long flight of small photos."""

import argparse
import signal
import tempfile
from dataclasses import replace

import psutil

from benchmarks.daemon_harness import SMALL_FLIGHT, DaemonHarness, wait_until
from pavescout.ingest.telemetry.encoder import encode_track
from pavescout.simulation.camera import save_photo
from pavescout.simulation.flight import BOOT_UTC, simulate_flight
from pavescout.simulation.render import render_scene
from pavescout.simulation.scene import Scene, SceneSpec


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the harness also kills the daemon
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=6000)
    parser.add_argument("--speed", type=float, default=4)
    options = parser.parse_args()
    flight = replace(SMALL_FLIGHT, photo_px=(320, 240), gsd_mm=20, overlap=0.6, speed_m_s=6)
    length_m = options.photos * 240 * 0.02 * 0.4
    scene = Scene.from_seed(SceneSpec(length_m=40, width_m=4, bearing_deg=0), seed=1)
    # Render a short taxiway, and repeat its images along the long one.
    images = [render_scene(scene, shot.view) for shot in simulate_flight(scene, flight)[1]]
    track, shots = simulate_flight(replace(scene, spec=replace(scene.spec, length_m=length_m)), flight)

    with tempfile.TemporaryDirectory() as directory, DaemonHarness(directory) as harness:

        def capture_photo(shot):
            image = images[shot.number % len(images)]
            photo_path = harness.photo_directory / f"{shot.number}.jpg"
            save_photo(photo_path, image, flight.intrinsics, BOOT_UTC + shot.time, None)
            if shot.number % (options.photos // 12) == 0:
                main_mb = psutil.Process(harness.process.pid).memory_info().rss / 1e6
                children_mb = sum(child.memory_info().rss for child in harness.list_children()) / 1e6
                done_count = harness.count_images("done")
                print(f"{shot.number:6}{done_count:7}{main_mb:9.0f}{main_mb + children_mb:8.0f}", flush=True)

        events = [(packet.receive_time, packet.frame) for packet in encode_track(track, epoch=0)]
        events += [(shot.time + 0.15, lambda shot=shot: capture_photo(shot)) for shot in shots]
        harness.start_daemon().wait_for_link()
        print("photos   done  main MB  all MB")
        harness.replay_events(sorted(events, key=lambda event: event[0]), options.speed)
        wait_until(lambda: harness.count_images("done") == len(shots), timeout_s=600)
        print(f"All {len(shots)} photos were placed and analysed.")


if __name__ == "__main__":
    main()
