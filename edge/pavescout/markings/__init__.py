"""Road marking detection, segmentation, wear estimation, merging across images and metrics."""
