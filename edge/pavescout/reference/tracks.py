"""Match a reference's photos in pairs, and link the matches into feature tracks."""

from dataclasses import dataclass

import numpy as np

from pavescout.arrays import Array, Points
from pavescout.geometry.components import label_connected_components
from pavescout.geometry.views import PhotoView
from pavescout.pose.alignment.features import (
    estimate_position_uncertainty_m,
    find_static_matches,
    select_by_grid,
    select_overlap_features,
)
from pavescout.pose.alignment.pair_selection import select_image_pairs
from pavescout.pose.alignment.priors import CameraPrior
from pavescout.reference import colmap
from pavescout.reference.sift import match_sift_descriptors
from pavescout.reference.thread_pool import map_in_threads
from pavescout.storage.records.alignment import ImageFeatures

type PairwiseMatches = dict[tuple[int, int], Array]
"""For each pair of photo indices, rows of matching feature indices."""

_TRACKS_PER_PAIR = 30


@dataclass(frozen=True)
class FeatureTracks:
    """One row per observation of a point by a camera."""

    camera_indices: Array
    point_indices: Array
    pixels: Points

    def select_rows(self, mask: Array) -> "FeatureTracks":
        return FeatureTracks(self.camera_indices[mask], self.point_indices[mask], self.pixels[mask])

    def label_camera_components(self, camera_count: int) -> Array:
        """Return each camera's connected component in the graph of cameras and their observed points."""
        point_nodes = camera_count + self.point_indices
        node_count = camera_count + self.point_indices.max(initial=0) + 1
        return label_connected_components(self.camera_indices, point_nodes, node_count)[:camera_count]


def match_neighbouring_photos(
    cameras: list[CameraPrior], views: list[PhotoView], features: list[ImageFeatures]
) -> PairwiseMatches:
    """Return the verified matches of overlapping photos. The arguments are in capture order."""
    # Pairs among alternate photos give longer tracks, and bridge a blurred photo.
    alternate_pairs = {(2 * i + k, 2 * j + k) for k in (0, 1) for i, j in select_image_pairs(views[k::2])}
    pairs = sorted(alternate_pairs.union(select_image_pairs(views)))

    def match_pair(pair: tuple[int, int]) -> Array:
        pair_features, pair_views = [features[index] for index in pair], [views[index] for index in pair]
        uncertainty_m = sum(estimate_position_uncertainty_m(cameras[index].pose) for index in pair)
        ground_points, (first, second) = select_overlap_features(pair_views, pair_features, uncertainty_m)
        matches = match_sift_descriptors(pair_features[0].descriptors[first], pair_features[1].descriptors[second])
        first, second = first[matches[:, 0]], second[matches[:, 1]]
        is_valid = np.hypot(*(ground_points[0][first] - ground_points[1][second]).T) < uncertainty_m
        is_valid &= ~find_static_matches(pair_views, pair_features[0].points[first], pair_features[1].points[second])
        intrinsics_list = [view.intrinsics for view in pair_views]
        return colmap.verify_matches(intrinsics_list, pair_features, np.column_stack([first, second])[is_valid])

    results = map_in_threads("Matching photos", match_pair, pairs)
    return {pair: matches for pair, matches in zip(pairs, results, strict=True) if len(matches)}


def select_longest_tracks(features: list[ImageFeatures], matches: PairwiseMatches) -> FeatureTracks:
    """Return the longest tracks in each grid cell of each pair, which suffice to constrain the cameras."""
    counts = [len(photo_features.points) for photo_features in features]
    starts, camera_indices = np.cumsum([0, *counts]), np.repeat(np.arange(len(counts)), counts)
    pixels = np.vstack([photo_features.points for photo_features in features]).astype(float)
    edges_by_pair = [rows + starts[list(pair)] for pair, rows in matches.items()]
    endpoints = np.vstack([np.empty((0, 2), int), *edges_by_pair]).T
    track_indices = label_connected_components(endpoints[0], endpoints[1], len(pixels))
    lengths = np.bincount(track_indices)
    # A track that has two observations in one photo contains a false match.
    lengths[track_indices[_find_duplicate_observations(track_indices, camera_indices)]] = 0

    is_selected = np.zeros(len(lengths), bool)
    for edges in edges_by_pair:
        longest_first = edges[np.argsort(-lengths[track_indices[edges[:, 0]]], kind="stable"), 0]
        is_selected[track_indices[longest_first[select_by_grid(pixels[longest_first], _TRACKS_PER_PAIR, 5)]]] = True
    rows = (is_selected & (lengths > 1))[track_indices]
    return FeatureTracks(camera_indices[rows], np.unique(track_indices[rows], return_inverse=True)[1], pixels[rows])


def _find_duplicate_observations(track_indices: Array, camera_indices: Array) -> Array:
    is_duplicate = np.ones(len(track_indices), bool)
    is_duplicate[np.unique(track_indices + camera_indices * len(track_indices), return_index=True)[1]] = False
    return is_duplicate
