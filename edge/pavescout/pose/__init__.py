"""Camera poses: geotagging, alignment and the placement of images on the ground."""
