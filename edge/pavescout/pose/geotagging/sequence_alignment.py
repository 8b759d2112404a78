"""Minimum-cost alignment of a photo sequence to a trigger sequence, with confidence margins.

A node is a (photo index, trigger index) pair, and a path increases in both. A photo or a trigger
that a path skips is unmatched. The first and last photo are sentinels with one candidate each.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pavescout.arrays import Array

EdgeCost = Callable[[Array, Array, int, Array], Array]
"""(previous photos [P, 1], their triggers [P, 1], photo, its candidates [C]) -> costs [P, C]."""
SkipCost = Callable[[Array, Array, int], Array]
"""(previous photos, their triggers, photo) -> a lower bound for the photos skipped in between."""


class Margins(NamedTuple):
    """For each photo, the cost above the best path of the best path that disagrees with it."""

    other_trigger: Array
    unmatched: Array


class Lattice:
    """A Viterbi pass that prunes the nodes whose cost exceeds the best by `beam_width`."""

    def __init__(
        self, candidates: list[Array], is_fixed: Array, edge_cost: EdgeCost, skip_cost: SkipCost, beam_width: float
    ) -> None:
        self._edge_cost, self._photo_count = edge_cost, len(candidates)
        self._is_fixed = is_fixed
        capacity = sum(map(len, candidates))
        self._photos, self._triggers, parents = np.zeros((3, capacity), int)
        self._costs = np.zeros(capacity)
        self._layers: list[tuple[int, Array, Array]] = []
        active, node_count = np.array([0]), 1
        for photo, triggers in enumerate(candidates[1:], 1):
            if not len(triggers):
                continue
            if is_fixed[photo] and len(active) == 1:  # Every path has this edge, whatever its cost.
                self._photos[node_count], self._triggers[node_count] = photo, triggers[0]
                self._costs[node_count], parents[node_count] = self._costs[active[0]], active[0]
                active, node_count = np.array([node_count]), node_count + 1
                continue
            totals = self._costs[active, None] + self._compute_edges(active, photo, triggers)
            costs = totals.min(axis=0)
            skip_totals = self._costs[active] + skip_cost(self._photos[active], self._triggers[active], photo + 1)
            limit = beam_width + min(costs.min(), np.inf if is_fixed[photo] else skip_totals.min())
            survivors = np.flatnonzero(costs <= limit)
            nodes = node_count + np.arange(len(survivors))
            node_count += len(survivors)
            self._photos[nodes], self._triggers[nodes] = photo, triggers[survivors]
            self._costs[nodes], parents[nodes] = costs[survivors], active[totals.argmin(axis=0)[survivors]]
            self._layers.append((photo, active, nodes))
            active = nodes if is_fixed[photo] else np.r_[active[skip_totals <= limit], nodes]

        node = node_count - 1
        self.best_path = np.full(self._photo_count, -1)
        """The trigger index of each photo; -1 if it is unmatched, and for the sentinels."""
        while node := parents[node]:
            self.best_path[self._photos[node]] = self._triggers[node]

    def compute_margins(self, max_margin: float) -> Margins:
        """Run the backward pass. Margins of `max_margin` or more are returned as `max_margin`."""
        margins = Margins(*np.full((2, self._photo_count), max_margin))
        backward_costs = np.full(len(self._costs), np.inf)
        # Every path passes through a fixed node, so the best cost from there on is known.
        is_fixed = self._is_fixed[self._photos]
        backward_costs[is_fixed] = -self._costs[is_fixed]
        for photo, previous, nodes in reversed(self._layers):
            nodes = nodes[self._costs[nodes] + backward_costs[nodes] < max_margin]
            if not len(nodes):
                continue
            alternatives = nodes[self._triggers[nodes] != self.best_path[photo]]
            alternative_costs = self._costs[alternatives] + backward_costs[alternatives]
            margins.other_trigger[photo] = np.min(alternative_costs, initial=max_margin)
            edges = self._compute_edges(previous, photo, self._triggers[nodes])
            suffix_costs = (edges + backward_costs[nodes]).min(axis=1)
            backward_costs[previous] = np.minimum(backward_costs[previous], suffix_costs)
            skip_margins = np.full(photo, max_margin)
            is_skip = self._photos[previous] < photo - 1
            totals = (self._costs[previous] + suffix_costs)[is_skip]
            np.minimum.at(skip_margins, self._photos[previous][is_skip] + 1, totals)
            margins.unmatched[:photo] = np.minimum(margins.unmatched[:photo], np.minimum.accumulate(skip_margins))
        return margins

    def _compute_edges(self, previous: Array, photo: int, triggers: Array) -> Array:
        previous_triggers = self._triggers[previous, None]
        costs = self._edge_cost(self._photos[previous, None], previous_triggers, photo, triggers)
        return np.where(triggers > previous_triggers, costs, np.inf)
