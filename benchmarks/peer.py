"""Ultralytics as a reference implementation: it exports YOLO models and provides their expected outputs.

It is AGPL and brings its own OpenCV, so it is installed apart from the environment's packages, and runs only as this
script: `python -m benchmarks.peer JOB DIRECTORY`.
"""

import argparse
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np

PEER_DIRECTORY = Path(sys.prefix, "peer")
TILE_SIZE_PX, PAPER_TILE_SIZE_PX = 96, 128
BASELINE_MODELS = ("YOLO26n-seg", "YOLO11n-seg", "YOLO11x-seg", "YOLOv9e")
CLASS_NAMES = {0: "longitudinal", 1: "sealed"}
HEADS = {"detect": ["Detect", ["nc"]], "segment": ["Segment", ["nc", 32, 16]], "obb": ["OBB26", ["nc", 1]]}
LAYOUTS = {"raw": None, "end_to_end": False, "with_nms": True}  # values: the exporter's `nms` argument


def build_peer_command(job, directory):
    return [sys.executable, "-W", "ignore", "-m", "benchmarks.peer", job, directory]


def run_peer(job, directory):
    root = Path(__file__).parents[1]
    subprocess.run(build_peer_command(job, directory), cwd=root, check=True, stdout=subprocess.DEVNULL)


def draw_bars(rng, count=2):
    """Return a tile of dark (class 0) and light (class 1) bars, and each bar's class and rotated box."""
    pixels = rng.normal(120, 8, (TILE_SIZE_PX, TILE_SIZE_PX, 3)).clip(0, 255).astype(np.uint8)
    annotations = []
    for _ in range(count):
        size = rng.uniform(24, 56), rng.uniform(9, 16)
        box = (*rng.uniform(14, TILE_SIZE_PX - 14, 2), *size, rng.uniform(-45, 135))
        annotations.append((class_index := rng.integers(2), box))
        cv2.fillConvexPoly(pixels, compute_box_corners(box), [(30, 30, 30), (235, 225, 150)][class_index])
    return pixels, annotations


def compute_box_corners(box):
    return cv2.boxPoints((box[:2], box[2:4], box[4])).round().astype(np.int32)


def build_nano_model(task, directory):
    """Build a tiny model: Ultralytics' own head, with both branches, on a small convolutional backbone."""
    import yaml
    from ultralytics import YOLO

    layers = [[16, 3, 2], [16, 3, 2], [32, 3, 2], [32, 5, 1], [32, 3, 1]]
    backbone = [[-1, 1, "Conv", layer] for layer in layers]
    head = [[[len(layers) - 1], 1, *HEADS[task]]]
    config = {"nc": 2, "end2end": True, "reg_max": 1, "backbone": backbone, "head": head}
    (path := directory / f"{task}.yaml").write_text(yaml.safe_dump(config))
    model = YOLO(path, task=task)
    model.model.names = CLASS_NAMES
    return model


def make_training_batch(rng, task):
    import torch

    images, image_indices, classes, boxes, masks = [], [], [], [], []
    for index in range(8):
        pixels, annotations = draw_bars(rng)
        images.append(pixels.transpose(2, 0, 1) / 255)
        for class_index, box in annotations:
            mask = cv2.fillConvexPoly(np.zeros((TILE_SIZE_PX, TILE_SIZE_PX), np.uint8), compute_box_corners(box), 1)
            x, y, width, height = cv2.boundingRect(mask)
            aligned_box = np.array([x + width / 2, y + height / 2, width, height]) / TILE_SIZE_PX
            rotated_box = [*np.divide(box[:4], TILE_SIZE_PX), np.radians(box[4])]
            image_indices.append(index)
            classes.append([class_index])
            boxes.append(rotated_box if task == "obb" else aligned_box)
            masks.append(mask[2::4, 2::4])
    batch = {"img": images, "batch_idx": image_indices, "cls": classes, "bboxes": boxes, "masks": masks}
    return {name: torch.tensor(np.array(value, np.float32)) for name, value in batch.items()}


def train_nano_model(task, directory, steps=150):
    import torch
    from ultralytics.cfg import get_cfg

    torch.manual_seed(0)
    rng, model = np.random.default_rng(0), build_nano_model(task, directory)
    network, arguments = model.model.train(), model.model.args
    network.args = get_cfg(overrides={"overlap_mask": False, "cls": 3.0})
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 0.2
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, total_steps=steps)
    for _ in range(steps):
        optimiser.zero_grad()
        network(make_training_batch(rng, task))[0].sum().backward()
        optimiser.step()
        schedule.step()
    network.args, network.criterion = arguments, None
    return model


def export_onnx(model, path, **options):
    model.model.yaml["yaml_file"] = model.model.yaml_file = str(path.with_suffix(".yaml"))
    return Path(model.export(format="onnx", **options)).rename(path)


def write_nano(directory):
    """Write each TASK_LAYOUT.onnx, with an .npz of Ultralytics' predictions for tiles.npy."""
    from ultralytics import YOLO

    models = {task: train_nano_model(task, directory) for task in ("segment", "obb")}
    models["detect"] = build_nano_model("detect", directory)
    models["detect"].model.load_state_dict(models["segment"].model.state_dict(), strict=False)
    rng = np.random.default_rng(1)
    np.save(directory / "tiles.npy", tiles := [draw_bars(rng, 3)[0] for _ in range(12)])
    for task, model in models.items():
        for layout, nms in LAYOUTS.items():
            shape = {"dynamic": (task, layout) == ("segment", "raw")}
            path = export_onnx(model, directory / f"{task}_{layout}.onnx", imgsz=TILE_SIZE_PX, nms=nms, **shape)
            predictor, predictions = YOLO(path, task=task), {}
            for index, tile in enumerate(tiles):
                (result,) = predictor.predict(tile[..., ::-1].copy(), imgsz=TILE_SIZE_PX, verbose=False)
                boxes = result.obb if task == "obb" else result.boxes
                predictions[f"scores{index}"], predictions[f"classes{index}"] = boxes.conf, boxes.cls
                predictions[f"boxes{index}"] = boxes.xyxyxyxy if task == "obb" else boxes.xyxy
                predictions[f"masks{index}"] = result.masks.data if result.masks else []
            np.savez(path.with_suffix(".npz"), **predictions)


def write_papers(directory):
    """Export the papers' three architectures at full size, with random weights and small tiles."""
    import torch
    from ultralytics import YOLO
    from ultralytics.nn.tasks import DetectionModel, SegmentationModel

    torch.manual_seed(0)
    sample = torch.tensor(np.array([draw_bars(np.random.default_rng(n))[0] for n in range(4)]))
    for name, model_class, names in (
        ("yolov9e", DetectionModel, ["Left Arrow", "crosswalk", "stop line"]),
        ("yolo11x-seg", SegmentationModel, ["longitudinal", "transverse", "sealed"]),
    ):
        model = YOLO("yolo11n-seg.yaml" if model_class is SegmentationModel else "yolo11n.yaml")
        network = model_class(f"{name}.yaml", nc=len(names), verbose=False)
        network.args, network.task, network.names = (model.model.args, model.task, dict(enumerate(names)))
        model.model = calibrate_network(network, sample.permute(0, 3, 1, 2) / 255)
        export_onnx(model, directory / f"{name}.onnx", imgsz=PAPER_TILE_SIZE_PX, simplify=False)
    write_unet(directory / "vgg16-unet.onnx")


def write_baselines(directory, names=BASELINE_MODELS):
    """Export the speed benchmark's baseline models. They are untrained, which does not affect timing."""
    from ultralytics import YOLO

    for name in names:
        export_onnx(YOLO(f"{name.lower()}.yaml"), directory / f"{name}.onnx", simplify=False)


def time_sahi(directory):
    """Time SAHI on photo.jpg after a warm-up. The untrained model detects nothing, so SAHI skips merging."""
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction
    from ultralytics import YOLO

    network = YOLO(f"{BASELINE_MODELS[0].lower()}.yaml")
    network.predict(np.zeros((640, 640, 3), np.uint8), verbose=False)
    model = AutoDetectionModel.from_pretrained("ultralytics", model=network, device="cpu")
    start_s = time.perf_counter()
    get_sliced_prediction(str(directory / "photo.jpg"), model, slice_height=640, slice_width=640)
    (directory / "sahi.json").write_text(str(time.perf_counter() - start_s))


def calibrate_network(network, sample):
    """Calibrate batch normalisation on `sample` and raise the class bias, so that untrained `network` detects."""
    import torch

    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        network.train()(sample)
        for level in network.model[-1].cv3:
            level[-1].bias.fill_(-2.0)
    return network.eval()


def write_unet(path):
    """Export a VGG16 U-Net as a user would: fixed-size float NCHW input, logit output."""
    import torch
    from torch import nn
    from torchvision.models.vgg import cfgs, make_layers

    class VggUnet(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = make_layers(cfgs["D"])[:-1]
            widths = [(512, 512), (512, 256), (256, 128), (128, 64)]
            self.upsamplers = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, 2) for a, b in widths)
            self.decoders = nn.ModuleList(nn.Conv2d(2 * b, b, 3, padding=1) for _, b in widths)
            self.head = nn.Conv2d(64, 1, 1)

        def forward(self, x):
            skips = []
            for layer in self.encoder:
                skips += [x] * isinstance(layer, nn.MaxPool2d)
                x = layer(x)
            for upsampler, decoder in zip(self.upsamplers, self.decoders, strict=True):
                x = decoder(torch.cat([upsampler(x), skips.pop()], dim=1)).relu()
            return self.head(x) + 2  # everything is marking, so that there is something to rate

    torch.onnx.export(VggUnet().eval(), torch.zeros(1, 3, 64, 64), path, dynamo=False)


def main():
    jobs = {"nano": write_nano, "papers": write_papers, "rivals": write_baselines, "sahi": time_sahi}
    jobs["fastest"] = partial(write_baselines, names=BASELINE_MODELS[:1])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("directory", type=Path)
    options = parser.parse_args()
    sys.path.append(str(PEER_DIRECTORY))
    os.chdir(options.directory)
    os.environ.update(YOLO_CONFIG_DIR=str(Path.cwd()), YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
    jobs[options.job](Path.cwd())


if __name__ == "__main__":
    main()
