"""The papers' three architectures, with random weights, through `manifest` and `process`.

This checks only that they run; it does not measure accuracy.
"""

import argparse
import tempfile
from pathlib import Path

import cv2

from benchmarks.common import make_temporary_directory, read_features, read_total_crack_length, run_pavescout
from benchmarks.peer import run_peer
from pavescout.simulation.render import render_scene
from pavescout.simulation.scene import Scene, SceneSpec, make_orthophoto_view

MANIFEST_OPTIONS = {
    "yolo11x-seg": ["--for", "cracks", "--gsd", 12],
    "yolov9e": ["--for", "marking-detector", "--gsd", 20],
    "vgg16-unet": ["--for", "marking-segmenter", "--gsd", 12, "--scaling", "imagenet"],
}
STACK_SETTINGS = {
    "cracks": 'model = "yolo11x-seg.json"',
    "markings": 'marking_detector = "yolov9e.json"\nmarking_segmenter = "vgg16-unet.json"',
}


def process_photo(directory, stack):
    (settings_path := directory / f"{stack}.toml").write_text(f"[analysis]\nworkers = 1\n{STACK_SETTINGS[stack]}\n")
    survey_directory = Path(tempfile.mkdtemp(dir=directory))
    photo_path = directory / "photo.png"
    run_pavescout("process", photo_path, "--gsd", 12, "--settings", settings_path, "--out", survey_directory)
    return survey_directory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a directory for the models, which take 600 MB")
    options = parser.parse_args()
    with make_temporary_directory() as temporary_path:
        directory = options.keep or temporary_path
        if not (directory / "vgg16-unet.onnx").exists():
            run_peer("papers", directory)
        for model, manifest_options in MANIFEST_OPTIONS.items():
            run_pavescout("manifest", directory / f"{model}.onnx", *manifest_options, "--force")
        scene = Scene.from_seed(SceneSpec(10, 6, bearing_deg=0), seed=1)
        photo = render_scene(scene, make_orthophoto_view(scene, 0.012))[400:700, 250:600]
        cv2.imwrite(str(directory / "photo.png"), photo[..., ::-1])

        length_m = read_total_crack_length(process_photo(directory, "cracks"))
        print(f"YOLO11x-seg: {length_m:.1f} m of cracks", flush=True)
        markings = read_features(process_photo(directory, "markings") / "markings.geojson")
        print(f"YOLOv9e with VGG16-UNet: {len(markings)} markings", flush=True)
        assert length_m and markings, "a stack found nothing, so part of it did not run"


if __name__ == "__main__":
    main()
