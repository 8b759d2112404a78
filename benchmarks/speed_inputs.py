"""The inputs of benchmarks.speed, each generated on first use and then read from a cache directory."""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PIL import Image

from benchmarks import photos
from benchmarks.peer import run_peer
from benchmarks.report import LENGTH_M, write_runway_survey

PHOTO_COUNT, SEED = 24, 9400
ORTHOPHOTO_PX = 5472, 7296


@dataclass(frozen=True)
class SpeedInputs:
    cache_directory: Path
    data_directory: Path | None

    def load_baselines(self, job):
        """Return the directory of the YOLO models that the peer's `job` exports."""
        return self._load_directory(job, partial(run_peer, job))

    def load_patchwork(self):
        def write_patchwork(directory):
            pixels = photos.build_montage(self.data_directory, *photos.LARGE_PHOTO_FLIGHT.photo_px)
            Image.fromarray(pixels).save(directory / "patchwork.jpg", quality=95)

        return self._load_directory("patchwork", write_patchwork)

    def load_orthophoto(self):
        def write_orthophoto(directory):
            photos.write_real_pavement_orthophoto(directory / "orthophoto.tif", self.data_directory, *ORTHOPHOTO_PX)

        return self._load_directory("orthophoto", write_orthophoto)

    def load_real_flight(self):
        arguments = self.data_directory, PHOTO_COUNT, SEED
        return self._load_directory("flight", lambda path: photos.write_real_pavement_photos(path, *arguments))

    def load_mirafiori(self):
        return self.data_directory / "flights/mirafiori-rtk/images"

    def load_simulated_flight(self):
        return self._load_directory("survey", lambda path: photos.write_simulated_photos(path, PHOTO_COUNT, SEED))

    def load_runway_survey(self, crack_count):
        """Return a synthetic survey whose length is proportional to `crack_count`."""
        length_m = LENGTH_M * crack_count / 10_000
        return self._load_directory(
            f"runway-{crack_count}", lambda path: write_runway_survey(path, crack_count, length_m)
        )

    def _load_directory(self, name, write_files):
        directory = self.cache_directory / name
        if not directory.is_dir():
            print(f"(Generating {directory})", flush=True)
            partial_directory = directory.with_suffix(".partial")
            shutil.rmtree(partial_directory, ignore_errors=True)
            partial_directory.mkdir(parents=True)
            write_files(partial_directory)
            partial_directory.rename(directory)
        return directory
