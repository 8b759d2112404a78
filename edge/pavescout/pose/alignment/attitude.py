"""Correcting recorded attitudes from tie points, so that the adjustment starts near its solution.

A ground offset is a complex number, x + iy, so that one product rotates and scales it. Tie points
give the relative heading of two photos. The GNSS baselines then give the heading of each connected
group of photos, whatever the tags say.
"""

from dataclasses import dataclass

import cv2
import msgspec
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pavescout.arrays import Array
from pavescout.geometry.components import label_connected_components
from pavescout.geometry.least_squares import ResidualBlock, solve_least_squares
from pavescout.geometry.pose import to_quaternion
from pavescout.geometry.projection import LocalProjection
from pavescout.geometry.views import PhotoView
from pavescout.pose.alignment.features import Pair, compute_baseline_tolerance_m, fit_similarity
from pavescout.pose.alignment.priors import WITHIN_FLIGHT_M, CameraPrior


@dataclass(frozen=True)
class AttitudeParameters:
    """Angles are in radians."""

    heading_tolerance: float = np.radians(5)  # A recorded heading this close to the estimate remains the prior.
    tilt_tolerance: float = np.radians(8)  # A tilt this close to its flight's median is replaced by the median.
    min_tilt: float = np.radians(4)  # A smaller estimate may be ground slope, so the camera is assumed nadir.
    max_tilt: float = np.radians(35)  # A photo with more tilt is excluded from the adjustment.
    corrected_sigma: float = np.radians(20)  # Of a corrected angle; wide, so that the tie points dominate.
    relative_heading_sigma: float = np.radians(0.5)
    max_pair_error: float = np.radians(15)  # A pair with a larger relative heading residual is a false match.
    min_baseline_ratio: float = 0.03  # Of the height. A shorter baseline gives no usable plane normal.
    neighbour_count: int = 3  # Tied photos that must agree on a correction for an untied photo.
    same_strip_tolerance: float = np.radians(20)


_PARAMETERS = AttitudeParameters()


@dataclass(frozen=True)
class CorrectedAttitudes:
    cameras: list[CameraPrior]
    pairs: list[Pair]  # excludes pairs that contradict the solution or contain an oblique photo
    sigmas: Array  # for each camera, the uncertainty that its correction adds about the three optical axes


def correct_attitudes(projection: LocalProjection, cameras: list[CameraPrior], pairs: list[Pair]) -> CorrectedAttitudes:
    """Replace each heading, and each unrecorded tilt, that the tie points contradict."""
    sigmas = np.zeros((len(cameras), 3))
    cameras = list(cameras)
    tied = [pair for pair in pairs if len(pair.ties.first)]
    oblique = set()
    normals = _estimate_unrecorded_tilts(cameras, tied)
    # A gimbal holds one pitch through a flight, and a shared prior keeps a strip from bending.
    common_normals = {}
    for flight in {cameras[index].flight for index in normals}:
        median = np.median([normal for index, normal in normals.items() if cameras[index].flight == flight], axis=0)
        common_normals[flight] = median / np.linalg.norm(median)
    for index, normal in normals.items():
        common = common_normals[cameras[index].flight]
        is_common = normal @ common > np.cos(_PARAMETERS.tilt_tolerance)
        down = common if is_common else normal
        sigmas[index] = 0 if is_common else _PARAMETERS.corrected_sigma
        if down[2] < np.cos(_PARAMETERS.min_tilt):
            # The pose's axes are (lens axis, image right, image down).
            change = Rotation.align_vectors([(1, 0, 0)], [np.roll(down, 1)])[0]
            cameras[index] = _replace_rotation(cameras[index], cameras[index].pose.rotation * change)
        if down[2] < np.cos(_PARAMETERS.max_tilt):
            oblique.add(index)
    tied = [pair for pair in tied if not {pair.first, pair.second} & oblique]
    if not tied:
        return CorrectedAttitudes(cameras, [], sigmas)

    graph = _HeadingGraph(projection, cameras, tied)
    corrections, is_consistent = graph.estimate_corrections()
    for index in np.flatnonzero(corrections):
        pose, angle = cameras[index].pose, corrections[index]
        # The error may be about the vertical (a compass) or the lens axis (a rotated image).
        tilt_sigma = 2 * np.radians(pose.tilt_deg) * abs(np.sin(angle / 2))
        sigmas[index] = sigmas[index].clip((tilt_sigma, tilt_sigma, _PARAMETERS.corrected_sigma))
        rotation = Rotation.from_rotvec((0, 0, -angle)) * pose.rotation
        cameras[index] = _replace_rotation(cameras[index], rotation)
    tied = [pair for pair, is_inlier in zip(tied, is_consistent, strict=True) if is_inlier]
    return CorrectedAttitudes(cameras, tied, sigmas)


def _replace_rotation(camera: CameraPrior, rotation: Rotation) -> CameraPrior:
    pose = msgspec.structs.replace(camera.pose, quaternion=to_quaternion(rotation))
    return msgspec.structs.replace(camera, pose=pose)


def _estimate_unrecorded_tilts(cameras: list[CameraPrior], pairs: list[Pair]) -> dict[int, Array]:
    """Return the ground's unit normal in the optical frame, by camera index, for tied cameras with assumed tilt."""
    normals: dict[int, list[Array]] = {}
    for pair in pairs:
        indices = pair.first, pair.second
        if any(cameras[index].pose.is_tilt_assumed for index in indices):
            for index, normal in zip(indices, _find_ground_normals(cameras, pair), strict=False):
                if cameras[index].pose.is_tilt_assumed:
                    normals.setdefault(index, []).append(normal)
    # The lower median, since a pair that matched on a pitched roof overstates the tilt.
    ranked = {index: sorted(estimates, key=lambda normal: -normal[2]) for index, estimates in normals.items()}
    return {index: estimates[(len(estimates) - 1) // 2] for index, estimates in ranked.items()}


def _find_ground_normals(cameras: list[CameraPrior], pair: Pair) -> list[Array]:
    """Return the ground normal in each camera's optical frame, or an empty list if `pair` does not determine it."""
    first = cameras[pair.first].intrinsics.to_rays(pair.ties.first.astype(float))
    second = cameras[pair.second].intrinsics.to_rays(pair.ties.second.astype(float))
    homography, _ = cv2.findHomography(first, second)
    if homography is None:
        return []
    _, rotations, translations, normals = cv2.decomposeHomographyMat(homography, np.eye(3))
    solutions = [
        [normal.ravel(), rotation @ normal.ravel()]
        for rotation, translation, normal in zip(rotations, translations, normals, strict=True)
        if np.linalg.norm(translation) > _PARAMETERS.min_baseline_ratio and np.all(first @ normal[:2] + normal[2] > 0)
    ]

    def compute_cost(solution: list[Array]) -> float:
        """A homography has two plane solutions; the true one has a small, nearly constant tilt."""
        tilts = np.arccos(np.clip([normal[2] for normal in solution], -1, 1))
        return float(np.ptp(tilts) + tilts.min() / 2)

    return min(solutions, key=compute_cost, default=[])


def _wrap_angle(angle: Array) -> Array:
    return np.asarray((angle + np.pi) % (2 * np.pi) - np.pi)


class _HeadingGraph:
    """Cameras as nodes, tied pairs as edges. A correction is an anticlockwise angle on the map."""

    def __init__(self, projection: LocalProjection, cameras: list[CameraPrior], pairs: list[Pair]) -> None:
        views = [PhotoView.from_pose(camera.intrinsics, camera.pose, projection) for camera in cameras]
        self._positions = np.array([view.position[:2] @ (1, 1j) for view in views])
        self._headings = np.angle([view.rotation[:2, 0] @ (1, 1j) for view in views])
        self._flights = np.array([camera.flight for camera in cameras])
        self._gnss_sigmas_m = np.clip([camera.pose.accuracy_m for camera in cameras], *WITHIN_FLIGHT_M)
        self._first, self._second = np.array([(pair.first, pair.second) for pair in pairs]).T
        self._tie_counts = np.array([len(pair.ties.first) for pair in pairs])
        similarities = [fit_similarity([views[pair.first], views[pair.second]], pair.ties) for pair in pairs]
        factors, self._image_baselines = np.array(similarities).T
        self._relative_angles = np.angle(factors)
        self._gnss_baselines = self._positions[self._second] - self._positions[self._first]
        pose_pairs = [[cameras[pair.first].pose, cameras[pair.second].pose] for pair in pairs]
        self._tolerances_m = np.array(list(map(compute_baseline_tolerance_m, pose_pairs, np.abs(self._gnss_baselines))))
        self._groups = label_connected_components(self._first, self._second, len(cameras))

    def estimate_corrections(self) -> tuple[Array, Array]:
        """Return each camera's correction, 0 where its recorded heading is valid, and a mask of consistent pairs."""
        angles = self._refine_angles(self._initialise_angles())
        is_tied = np.bincount(self._groups)[self._groups] > 1
        corrections = np.zeros(len(angles))
        for group in np.unique(self._groups[is_tied]):
            members = np.flatnonzero(self._groups == group)
            angles[members] = _wrap_angle(angles[members] - self._find_tag_offset(members, angles))
        is_wrong = is_tied & (np.abs(angles) > _PARAMETERS.heading_tolerance)
        corrections[is_wrong] = angles[is_wrong]
        if is_wrong.any():
            self._correct_untied(corrections, is_tied)

        first, second = angles[self._first], angles[self._second]
        angle_errors = np.abs(_wrap_angle(second - first - self._relative_angles))
        errors_m = np.abs(np.exp(1j * first) * self._image_baselines - self._gnss_baselines)
        is_consistent = angle_errors < _PARAMETERS.max_pair_error
        return corrections, is_consistent & (errors_m < self._tolerances_m)

    def _initialise_angles(self) -> Array:
        """Chain the relative angles along a spanning tree, then rotate each group onto GNSS."""
        count, edges = len(self._positions), (self._first, self._second)
        # The tree prefers pairs with many ties, and then those that confirm the tags.
        contradicts_tags = np.abs(self._relative_angles) > _PARAMETERS.max_pair_error
        costs = (1 + 0.25 * contradicts_tags) / self._tie_counts
        tree = minimum_spanning_tree(coo_array((costs, edges), (count, count)).tocsr())
        steps = {}
        for first, second, angle in zip(*edges, self._relative_angles, strict=True):
            steps[first, second], steps[second, first] = angle, -angle
        angles = np.zeros(count)
        for root in self._first[np.unique(self._groups[self._first], return_index=True)[1]]:
            order, parents = breadth_first_order(tree, root, directed=False)
            for node in order[1:]:
                angles[node] = angles[parents[node]] + steps[parents[node], node]
        baselines = np.exp(1j * angles[self._first]) * self._image_baselines
        products = np.zeros(count, complex)
        np.add.at(products, self._groups[self._first], baselines.conj() * self._gnss_baselines)
        return np.asarray(angles + np.angle(products)[self._groups])

    def _refine_angles(self, angles: Array) -> Array:
        """Refine `angles` by robust least squares over all pairs, so that no drift accumulates along a strip."""
        sigmas_m = np.hypot(self._gnss_sigmas_m[self._first], self._gnss_sigmas_m[self._second])
        # A tilt error moves the image baseline too, in proportion to the tolerance.
        sigmas_m += self._tolerances_m / 10

        def compute_angle_residuals(values: Array, rows: slice) -> Array:
            errors = _wrap_angle(values[:, 1] - values[:, 0] - self._relative_angles[rows])
            return np.asarray(errors[:, None] / _PARAMETERS.relative_heading_sigma)

        def compute_baseline_residuals(values: Array, rows: slice) -> Array:
            baselines = np.exp(1j * values[:, 0]) * self._image_baselines[rows]
            errors = (baselines - self._gnss_baselines[rows]) / sigmas_m[rows]
            return np.column_stack([errors.real, errors.imag])

        residual_blocks = [
            ResidualBlock(np.column_stack([self._first, self._second]), compute_angle_residuals, 3.0),
            ResidualBlock(self._first[:, None], compute_baseline_residuals, 3.0),
        ]
        return _wrap_angle(solve_least_squares(residual_blocks, angles, [3.0, 1.0, 1.0]))

    def _find_tag_offset(self, members: Array, angles: Array) -> float:
        """Return the modal correction of `members` among those within GNSS noise, or 0 if there is none.

        Over a short track, mutually consistent recorded headings are more precise than the GNSS heading.
        """
        positions, tolerance = self._positions[members], _PARAMETERS.heading_tolerance
        extent_m = np.linalg.norm(positions - positions.mean()) + 1e-6
        limit = tolerance + 3 * np.median(self._gnss_sigmas_m[members]) / extent_m
        candidates = np.sort(angles[members][np.abs(angles[members]) < limit])
        if not len(candidates):
            return 0.0
        ends = np.searchsorted(candidates, candidates + tolerance)
        start = int(np.argmax(ends - np.arange(len(candidates))))
        return float(np.median(candidates[start : ends[start]]))

    def _correct_untied(self, corrections: Array, is_tied: Array) -> None:
        """Assign each untied camera the correction on which the nearest tied cameras of its strip agree."""
        points = np.column_stack([self._positions.real, self._positions.imag])
        tied = np.flatnonzero(is_tied)
        tree = KDTree(points[tied])
        ranks = np.arange(min(len(tied), 8 * _PARAMETERS.neighbour_count)) + 1
        for index in np.flatnonzero(~is_tied):
            neighbours = tied[tree.query(points[index], ranks)[1]]
            differences = np.abs(_wrap_angle(self._headings[neighbours] - self._headings[index]))
            is_same_strip = differences < _PARAMETERS.same_strip_tolerance
            is_same_strip &= self._flights[neighbours] == self._flights[index]
            candidates = corrections[neighbours[is_same_strip]][: _PARAMETERS.neighbour_count]
            spread = np.abs(_wrap_angle(candidates - candidates[:1]))
            if len(candidates) > 1 and spread.max() < 2 * _PARAMETERS.heading_tolerance:
                corrections[index] = candidates[0]
