"""Reading of labelled data sets in the mask, YOLO, COCO and VOC formats."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

from pavescout.errors import PavescoutError
from pavescout_models.datasets.crack_labels import OPEN, SEALED, map_label_classes, read_ground_truth
from pavescout_models.datasets.discovery import read_labelled_images
from pavescout_models.datasets.splits import select_held_out_groups
from pavescout_models.datasets.types import IGNORE, LabelledImage, LabelShape
from pavescout_models.datasets.yolo import read_class_names

MASK = np.zeros((40, 80), np.uint8)
MASK[4:10, 8:60] = OPEN
MASK[20:36, 30:44] = SEALED
BOXES = {"crack": (8.5, 4.5, 59.5, 9.5), "Sealed_Crack": (30.5, 20.5, 43.5, 35.5)}
RINGS = {name: [x0, y0, x1, y0, x1, y1, x0, y1] for name, (x0, y0, x1, y1) in BOXES.items()}
YOLO_LABELS = "".join(
    f"{class_index} {' '.join(str(value) for value in np.divide(ring, (80, 40) * 4))}\r\n\r\n"
    for class_index, ring in enumerate(RINGS.values())
)
PHOTO = np.full((40, 80, 3), 128, np.uint8)


def write_files(root, files):
    for name, content in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content, "utf-8-sig" if path.suffix != ".xml" else "utf-8")
        else:
            (content if isinstance(content, Image.Image) else Image.fromarray(content)).save(path)
    return root


def read_first_ground_truth(root, **overrides):
    images = read_labelled_images(root)
    return read_ground_truth(images[0], images[0].read_pixels(), map_label_classes(images, overrides))


def make_coco_json(file_name, segmentations):
    annotations = [
        {"image_id": 7, "category_id": category_id, "bbox": [1, 1, 9, 9], "segmentation": segmentation}
        for category_id, segmentation in enumerate(segmentations, 1)
    ]
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": file_name, "width": 80, "height": 40}],
            "categories": [{"id": category_id, "name": name} for category_id, name in enumerate(["all", *BOXES])],
            "annotations": annotations,
        }
    )


def encode_rle(value):
    flat = (value == MASK).T.ravel()
    counts = np.diff([0, *np.flatnonzero(np.diff(flat)) + 1, flat.size]).tolist()
    return {"size": [40, 80], "counts": counts}


def make_indexed_image(mask):
    image = Image.fromarray(mask)
    image.putpalette([0, 0, 0, 250, 50, 80, 20, 200, 90])
    return image


EXPORTS = {
    "masks": {"images/a.jpg": PHOTO, "masks/a.png": MASK},
    "indexed masks": {"Images/A.JPG": PHOTO, "Masks/a.png": make_indexed_image(MASK)},
    "named masks": {
        "images/a.jpg": PHOTO,
        "masks/a.png": np.array([0, 2, 1], np.uint8)[MASK],
        "classes.txt": "background\nsealed\nunsealed crack\n",
    },
    "Roboflow YOLO": {
        "train/images/a_jpg.rf.0f.jpg": PHOTO,
        "train/labels/a_jpg.rf.0f.txt": YOLO_LABELS,
        "data.yaml": "nc: 2\nnames: ['crack', 'Sealed_Crack']\n",
    },
    "CVAT Ultralytics": {
        "images/train/a.png": PHOTO,
        "labels/train/a.txt": YOLO_LABELS,
        "train.txt": "data/images/train/a.png\n",
        "data.yaml": "names:\n  1: sealed\n  0: crack\n",
    },
    "CVAT YOLO": {"obj_train_data/a.png": PHOTO, "obj_train_data/a.txt": YOLO_LABELS, "obj.names": "crack\nsealed\n"},
    "Roboflow COCO": {
        "train/a.jpg": PHOTO,
        "train/_annotations.coco.json": make_coco_json("a.jpg", [[ring] for ring in RINGS.values()]),
        "valid/a.jpg": PHOTO,
        "valid/_annotations.coco.json": make_coco_json("a.jpg", []),
    },
    "CVAT COCO": {
        "images/default/day 1/a.jpg": PHOTO,
        "annotations/instances_default.json": make_coco_json("day 1\\a.jpg", [encode_rle(OPEN), encode_rle(SEALED)]),
    },
}


@pytest.mark.parametrize("export", EXPORTS)
def test_every_export_gives_the_same_mask(tmp_path, export):
    np.testing.assert_array_equal(read_first_ground_truth(write_files(tmp_path, EXPORTS[export])).mask, MASK)


def test_compressed_rle_is_decoded(tmp_path):
    compressed_rle = {"size": [40, 80], "counts": "TV1`0h00000000000000000000000000\\\\1"}  # written by pycocotools
    files = {"a.jpg": PHOTO, "labels.json": make_coco_json("a.jpg", [[RINGS["crack"]], compressed_rle])}
    np.testing.assert_array_equal(read_first_ground_truth(write_files(tmp_path, files)).mask, MASK)


@pytest.mark.parametrize(("export", "is_used"), [("Roboflow YOLO", True), ("CVAT COCO", False)])
def test_unlabelled_image_is_a_negative_only_in_yolo(tmp_path, export, is_used):
    images = read_labelled_images(write_files(tmp_path, EXPORTS[export] | {"train/images/b.jpg": PHOTO}))
    assert any(image.path.name == "b.jpg" for image in images) == is_used


def test_white_in_binary_mask_is_a_crack(tmp_path):
    files = {"images/a.jpg": PHOTO, "masks/a.png": np.dstack([(MASK > 0) * np.uint8(255)] * 3)}
    np.testing.assert_array_equal(read_first_ground_truth(write_files(tmp_path, files)).mask, MASK > 0)


def test_box_is_a_weak_label_with_ignored_pixels(tmp_path):
    edges = "<xmin>8</xmin><ymin>4</ymin><xmax>60</xmax><ymax>10</ymax>"
    voc = (
        "<annotation><size><width>80</width><height>40</height></size>"
        f"<object><name>D20</name><bndbox>{edges}</bndbox></object></annotation>"
    )
    truth = read_first_ground_truth(write_files(tmp_path, {"images/a.jpg": PHOTO, "annotations/xmls/a.xml": voc}))
    assert [region.role for region in truth.weak_labels] == ["web"]
    assert set(truth.mask[MASK == OPEN]) == {IGNORE}
    assert not truth.mask[12:].any()


def test_labels_match_photo_after_exif_rotation(tmp_path):
    write_files(tmp_path, EXPORTS["masks"])
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(cv2.rotate(PHOTO, 0)).save(tmp_path / "images/a.jpg", exif=exif)
    np.testing.assert_array_equal(read_first_ground_truth(tmp_path).mask, MASK)


@pytest.mark.parametrize(
    ("export", "changed_files", "message"),
    [
        ("masks", {"images/b.jpg": PHOTO}, r"b\.jpg needs masks/b\.png"),
        ("masks", {"masks/a.png": MASK[:30]}, "same size"),
        ("masks", {"masks/a.png": MASK * 60}, "value 60"),
        ("masks", {"masks/a.png": make_indexed_image(MASK).convert("RGB")}, "in colour"),
        ("masks", {"split.csv": "name,group\nb,1\n"}, "no group for a"),
        ("masks", {"Split.CSV": "File,Group\nimages\\A.jpg,x\na,y\n"}, "line 3.*second group"),
        ("CVAT YOLO", {"obj.names": "crack\n"}, "Line 3 .* class 1"),
        ("CVAT YOLO", {"obj.names": "fissure\npontage\n"}, "--class NAME=open"),
        ("CVAT YOLO", {"obj_train_data/a.txt": "0 20 10 30 8"}, "from 0 to 1"),
        ("CVAT YOLO", {"obj_train_data/a.txt": "0 0,2 0,1 0,3 0,1"}, "only numbers"),
        ("Roboflow COCO", {"valid/_annotations.coco.json": make_coco_json("b.jpg", [])}, "b.jpg, which is"),
    ],
)
def test_invalid_dataset_error_names_cause(tmp_path, export, changed_files, message):
    with pytest.raises(PavescoutError, match=message):
        read_first_ground_truth(write_files(tmp_path, EXPORTS[export] | changed_files))


@pytest.mark.parametrize(
    ("name", "expected_role"),
    [
        ("Longitudinal-Crack", "open"),
        ("unsealed crack", "open"),
        ("non-sealed crack", "open"),
        ("crack_sealed", "sealed"),
        ("Alligator Cracking", "web"),
        ("no crack", "background"),
        ("pothole", "ignore"),
        ("fissure", "open"),
    ],
)
def test_class_role_comes_from_name_or_override(tmp_path, name, expected_role):
    image = LabelledImage(tmp_path, "", (LabelShape(name, ()), LabelShape("fissure", ())))
    assert map_label_classes([image], {"Fissure": "open"})[name] == expected_role


@pytest.mark.parametrize("has_split_file", [True, False])
def test_groups_are_held_out_whole(tmp_path, has_split_file):
    names = [f"DJI_{photo}_jpg.rf.{copy}" for photo in range(24) for copy in "ab"]
    files = {f"{name}.png": PHOTO for name in names} | {f"{name}.txt": YOLO_LABELS for name in names}
    files["classes.txt"] = "crack\nsealed"
    if has_split_file:
        files["split.csv"] = "Group;Name\n" + "".join(f"{index // 3};DJI_{index}.jpg\n" for index in range(24))
    images = read_labelled_images(write_files(tmp_path, files))
    held_out_groups = [
        int(image.path.name.split("_")[1]) // 3 for image in images if image.group in select_held_out_groups(images)
    ]
    assert len(held_out_groups) == 6 * len(set(held_out_groups)) in (6, 12)


def test_class_file_name_is_case_insensitive(tmp_path):
    (tmp_path / "DATA.YAML").write_text("names: [crack, sealed\xa0crack]", "utf-8")
    assert read_class_names(tmp_path) == ("crack", "sealed crack")
