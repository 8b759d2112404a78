"""Readers of labelled images in YOLO, COCO, CVAT, LabelMe, Pascal VOC and mask formats."""
