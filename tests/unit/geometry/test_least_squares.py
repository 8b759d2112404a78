"""The sparse least-squares solver."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pavescout.geometry.least_squares import ResidualBlock, compute_variances, make_prior, solve_least_squares


@given(st.integers(0, 10**6))
def test_schur_complement_preserves_solution_and_variances(seed):
    rng = np.random.default_rng(seed)
    parameter_indices = np.column_stack([rng.integers(0, 2, 30), 2 + np.arange(90).reshape(-1, 3) % 12])
    weights, variance_indices = rng.normal(size=(30, 4)), np.array([0, 5, 13])
    residual_block = ResidualBlock(
        parameter_indices, lambda values, row_indices: (values * weights[row_indices]).sum(axis=1, keepdims=True) - 1
    )
    blocks, initial_values = [residual_block, make_prior(np.arange(14), 0, 1)], np.zeros(14)
    assert solve_least_squares(blocks, initial_values, [1], point_count=4) == pytest.approx(
        solve_least_squares(blocks, initial_values, [1]), abs=1e-8
    )
    design_matrix = np.zeros((30, 14))
    np.put_along_axis(design_matrix, parameter_indices, weights, axis=1)
    expected = np.linalg.inv(design_matrix.T @ design_matrix + np.eye(14))[variance_indices, variance_indices]
    assert compute_variances(blocks, initial_values, variance_indices, point_count=4) == pytest.approx(
        expected, rel=1e-4
    )
