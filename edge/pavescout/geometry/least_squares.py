"""A sparse, robust Gauss-Newton solver for problems with many small residuals.

SciPy's solver evaluates the whole problem for each group of parameters, and solves each step iteratively. Here
one evaluation yields a finite difference for every residual, and each step is one factorisation.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pavescout.arrays import Array

_FINITE_DIFFERENCE_STEP = 1e-6
_CHUNK_ROWS = 20_000


@dataclass(frozen=True)
class ResidualBlock:
    """Rows of residuals, in standard deviations. Each row depends on a few of the parameters."""

    parameter_indices: Array  # for each row, the indices of its parameters
    residual_function: Callable[[Array, slice], Array]
    """Maps those parameters' values and a slice of the rows to residuals."""
    robust_scale: float | None = None  # the scale of the Cauchy loss, which down-weights rows with a much larger norm

    def compute_residual_norms(self, parameters: Array) -> Array:
        residuals = self.residual_function(parameters[self.parameter_indices], slice(None))
        return np.asarray(np.linalg.norm(residuals, axis=1))


def make_prior(
    indices: Array, expected: Array | float, sigma: Array | float, robust_scale: float | None = None
) -> ResidualBlock:
    means, sigmas = (np.broadcast_to(x, indices.shape).reshape(-1, 1) for x in (expected, sigma))
    parameter_indices = indices.reshape(-1, 1)
    return ResidualBlock(parameter_indices, lambda values, rows: (values - means[rows]) / sigmas[rows], robust_scale)


def solve_least_squares(
    residual_blocks: list[ResidualBlock],
    initial_parameters: Array,
    robust_scale_schedule: list[float],
    point_count: int = 0,
) -> Array:
    """Take one step per factor in `robust_scale_schedule`, which multiplies each block's `robust_scale`.

    Steps are much faster if the parameters end in `point_count` triples, no two of which occur in the same row.
    """
    parameters = initial_parameters.copy()
    for robust_scale_factor in robust_scale_schedule:
        normal_matrix, gradient = _build_normal_equations(residual_blocks, parameters, robust_scale_factor)
        parameters -= _solve_by_schur_complement(gradient, normal_matrix, point_count)
    return parameters


def compute_variances(
    residual_blocks: list[ResidualBlock], parameters: Array, parameter_indices: Array, point_count: int = 0
) -> Array:
    """Return the variances of the parameters at `parameter_indices`, given the solution `parameters`."""
    unit_vectors = np.zeros((len(parameters), len(parameter_indices)))
    diagonal = parameter_indices, np.arange(len(parameter_indices))
    unit_vectors[diagonal] = 1
    normal_matrix, _ = _build_normal_equations(residual_blocks, parameters, 1.0)
    return np.asarray(_solve_by_schur_complement(unit_vectors, normal_matrix, point_count)[diagonal])


def _build_normal_equations(
    residual_blocks: list[ResidualBlock], parameters: Array, robust_scale_factor: float
) -> tuple[sparse.csr_matrix, Array]:
    normal_matrix = sparse.identity(len(parameters), format="csr") * 1e-6
    gradient = np.zeros(len(parameters))
    for residual_block in residual_blocks:
        for start in range(0, len(residual_block.parameter_indices), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            jacobian, residuals = _linearise_residuals(residual_block, rows, parameters, robust_scale_factor)
            normal_matrix += jacobian.T @ jacobian
            gradient += jacobian.T @ residuals
    return normal_matrix, gradient


def _solve_by_schur_complement(right_hand_side: Array, normal_matrix: sparse.csr_matrix, point_count: int) -> Array:
    """Solve the normal equations, first eliminating the last `point_count` triples of parameters."""
    if not point_count:
        # The matrix is positive definite, so it needs no pivoting, which would cause fill-in from the shared rows.
        factors = splu(normal_matrix.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        return np.asarray(factors.solve(right_hand_side))
    split = len(right_hand_side) - 3 * point_count
    point_blocks, cross_block = normal_matrix[split:, split:].tobsr((3, 3)), normal_matrix[:split, split:]
    inverse = sparse.bsr_matrix((np.linalg.inv(point_blocks.data), point_blocks.indices, point_blocks.indptr)).tocsr()
    elimination = cross_block @ inverse
    schur_complement = normal_matrix[:split, :split] - elimination @ cross_block.T
    reduced_right_hand_side = right_hand_side[:split] - elimination @ right_hand_side[split:]
    reduced_solution = _solve_by_schur_complement(reduced_right_hand_side, schur_complement, 0)
    return np.concatenate([reduced_solution, inverse @ right_hand_side[split:] - elimination.T @ reduced_solution])


def _linearise_residuals(
    residual_block: ResidualBlock, rows: slice, parameters: Array, robust_scale_factor: float
) -> tuple[sparse.csr_matrix, Array]:
    parameter_indices = residual_block.parameter_indices[rows]
    values = np.asfortranarray(parameters[parameter_indices])
    residuals = residual_block.residual_function(values, rows)
    derivatives = np.empty((*residuals.shape, parameter_indices.shape[1]))
    for column in range(parameter_indices.shape[1]):
        values[:, column] += _FINITE_DIFFERENCE_STEP
        perturbed_residuals = residual_block.residual_function(values, rows)
        derivatives[..., column] = (perturbed_residuals - residuals) / _FINITE_DIFFERENCE_STEP
        values[:, column] -= _FINITE_DIFFERENCE_STEP
    if residual_block.robust_scale:
        scale = residual_block.robust_scale * robust_scale_factor
        weight = 1 / np.sqrt(1 + np.sum(residuals**2, axis=1, keepdims=True) / scale**2)  # Cauchy
        residuals, derivatives = residuals * weight, derivatives * weight[..., None]
    columns = np.repeat(parameter_indices, residuals.shape[1], axis=0).ravel()
    row_offsets = np.arange(residuals.size + 1) * parameter_indices.shape[1]
    shape = (residuals.size, len(parameters))
    return sparse.csr_matrix((derivatives.ravel(), columns, row_offsets), shape), residuals.ravel()
