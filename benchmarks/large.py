"""Peak memory with large input: orthophotos up to a gigapixel, and the daemon, which benchmarks.speed runs."""

import argparse

import numpy as np
import rasterio

from benchmarks.common import (
    PAVESCOUT_COMMAND,
    get_resident_bytes,
    make_temporary_directory,
    measure_process,
    read_total_crack_length,
)
from benchmarks.daemon_harness import DaemonHarness, wait_until
from benchmarks.photos import GEOTIFF_LAYOUT
from pavescout.geometry.views import Georeference, OrthophotoView
from pavescout.progress import console
from pavescout.simulation.render import render_scene
from pavescout.simulation.scene import Scene, SceneSpec

PIXEL_M, BLOCK_PX, WIDTH_BLOCKS = 0.005, 4096, 3


def measure_burst_memory(photo_paths):
    """Return the daemon's peak bytes, from a burst of geotagged photos that keeps every worker busy, to its report."""
    samples = []

    def sample_until(condition):
        wait_until(lambda: samples.append(get_resident_bytes(harness.process.pid)) or condition(), timeout_s=600)

    with make_temporary_directory() as directory, DaemonHarness(directory) as harness:
        harness.start_daemon().wait_for_link()
        for path in photo_paths:
            harness.deliver_photo(path)
        sample_until(lambda: harness.count_images("done") == len(photo_paths))
        harness.process.terminate()  # the report is written now
        sample_until(lambda: harness.process.poll() is not None)
    return max(samples)


def write_runway(path, megapixels):
    """Write a JPEG-compressed GeoTIFF of one simulated pavement square, tiled by mirroring. Return its megapixels."""
    scene = Scene.from_seed(SceneSpec(length_m=30, width_m=30, bearing_deg=0), seed=9411)
    half_side_m = BLOCK_PX * PIXEL_M / 2
    georeference = Georeference(scene.projection.crs.to_wkt(), (PIXEL_M, 0, -half_side_m, 0, -PIXEL_M, half_side_m))
    block = render_scene(scene, OrthophotoView(BLOCK_PX, BLOCK_PX, georeference, scene.projection)).transpose(2, 0, 1)
    row_count = round(megapixels * 1e6 / BLOCK_PX**2 / WIDTH_BLOCKS)
    size = {"width": WIDTH_BLOCKS * BLOCK_PX, "height": row_count * BLOCK_PX, "count": 3}
    spatial_reference = {"crs": georeference.crs, "transform": rasterio.Affine(*georeference.transform)}
    with rasterio.open(path, "w", "GTiff", dtype="uint8", **size, **GEOTIFF_LAYOUT, **spatial_reference) as file:
        for row, column in np.ndindex(row_count, WIDTH_BLOCKS):
            window = tuple((n * BLOCK_PX, (n + 1) * BLOCK_PX) for n in (row, column))
            file.write(block[:, :: (-1) ** row, :: (-1) ** column], window=window)
    return size["width"] * size["height"] / 1e6


def measure_orthophoto(directory, megapixels):
    path, survey_directory = directory / f"{megapixels}.tif", directory / f"{megapixels}"
    megapixels = write_runway(path, megapixels)
    result = measure_process(*PAVESCOUT_COMMAND, "process", path, "--out", survey_directory)
    print(
        f"An orthophoto of {megapixels:.0f} MP, {read_total_crack_length(survey_directory):.0f} m of cracks: "
        f"{result.elapsed_s:.1f} s, {result.elapsed_s / megapixels * 1000:.0f} ms a megapixel, "
        f"{result.peak_bytes / 1e6:.0f} MB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megapixels", type=int, nargs="*", default=(100, 250, 1000))
    options = parser.parse_args()
    console.quiet = True
    with make_temporary_directory() as temporary_path:
        for megapixels in options.megapixels:
            measure_orthophoto(temporary_path, megapixels)


if __name__ == "__main__":
    main()
