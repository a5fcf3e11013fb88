"""Wavelet-packet coefficients as features."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from klgui.core.packets.level_cache import LevelCache
from klgui.core.packets.nodes import PacketNode
from klgui.core.packets.paths import list_packet_nodes
from klgui.core.packets.support import compute_filter_centers
from klgui.core.packets.tree import PacketTree
from klgui.core.packets.tree_pass import PacketTreePass
from klgui.core.selection.coefficient_scoring import CoefficientScorer
from klgui.data.dataset import Dataset
from klgui.data.schema import InputSchema
from klgui.model.features.feature_set import (
    ROOT_NODE_KEY,
    FeatureSet,
    append_channel_name,
    make_grid_id,
    read_filterable_batch,
    require_feature_memory,
)
from klgui.model.features.naming import format_node_name, format_position
from klgui.runtime.arrays import Array, FloatArray, IntArray
from klgui.runtime.errors import InputError
from klgui.runtime.progress import Progress


@dataclass(frozen=True)
class CoefficientFeatureSet(FeatureSet):
    """The coefficients of every node of a packet tree. Feature indices are the tree's coefficient indices."""

    tree: PacketTree
    offset_sample: FloatArray = field(compare=False)
    """Subtracted before filtering and added back after. It affects only the rounding."""
    uses_filter_support: bool = False
    """Whether wrapped coefficients rank last, and names give the center of the filter and not that of its block."""

    @property
    def feature_count(self) -> int:
        return prod(self.tree.shape) * self.tree.channel_count

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return self.tree.shape

    @property
    def nodes(self) -> tuple[PacketNode, ...]:
        return list_packet_nodes(self.tree.ndim, self.tree.levels)

    @property
    def settings(self) -> dict[str, Any]:
        return {"wavelet": self.tree.wavelet, "levels": self.tree.levels}

    def create_scorer(
        self, data: Dataset, progress: Progress, level_cache: LevelCache | None = None
    ) -> CoefficientScorer:
        """Create the scorer that streams `data` through the tree."""
        read_batch = partial(read_filterable_batch, data, shape=self.tree.shape)
        return CoefficientScorer(PacketTreePass(self.tree, read_batch, self.offset_sample, progress, level_cache))

    def get_node_indices(self, feature_indices: IntArray) -> IntArray:
        return np.asarray(self.tree.get_coefficient_coordinates(feature_indices)[0])

    def compute_features(
        self, data: Dataset, sample_indices: IntArray, feature_indices: IntArray, progress: Progress
    ) -> Array:
        require_feature_memory(len(sample_indices), len(feature_indices), 8)
        return self.create_scorer(data, progress).extract_coefficients(sample_indices, feature_indices)

    def get_names(self, feature_indices: IntArray, schema: InputSchema) -> list[str]:
        coordinates = self.tree.get_coefficient_coordinates(feature_indices)
        titles = {
            node_index: format_node_name(self.nodes[node_index], schema)
            for node_index in np.unique(coordinates[0]).tolist()
        }
        names, centers = [], compute_filter_centers(self.tree, feature_indices).tolist()
        for (node_index, channel, *position), center in zip(coordinates.T.tolist(), centers, strict=True):
            path = self.nodes[node_index].path
            if not self.uses_filter_support:
                step, axes = 2 ** len(path), zip(position[-self.tree.ndim :], self.tree.shape, strict=True)
                center = [min(offset * step + step // 2, size - 1) for offset, size in axes]
            name = f"{titles[node_index]} [{path}] {format_position(center, schema)}"
            names.append(append_channel_name(name, channel, schema))
        return names

    def get_ids(self, feature_indices: IntArray, schema: InputSchema) -> list[str]:
        """Return ids such as "ad:12": the node's path, and the coefficient's position within the node."""
        paths, ndim = self.tree.paths, self.tree.ndim
        return [
            make_grid_id(paths[node_index] or ROOT_NODE_KEY, position[-ndim:], channel, self.tree.channel_count)
            for node_index, channel, *position in self.tree.get_coefficient_coordinates(feature_indices).T.tolist()
        ]

    def find_features(self, picks: Sequence[str], schema: InputSchema) -> IntArray:
        """Also resolve names with the centers of blocks, which saved recipes may hold."""
        try:
            return super().find_features(picks, schema)
        except InputError:
            if not self.uses_filter_support:
                raise
            return replace(self, uses_filter_support=False).find_features(picks, schema)

    def _get_lookup_indices(self, picks: Collection[str]) -> IntArray:
        """Limit the search to the nodes that `picks` mention: at the start of an id, or in brackets in a name."""
        keys = {pick.partition(":")[0] for pick in picks}
        keys |= {path or ROOT_NODE_KEY for pick in picks for path in re.findall(r"\[(\w*)\]", pick)}
        paths = [path for path in self.tree.paths if (path or ROOT_NODE_KEY) in keys]
        return self.tree.get_coefficient_indices(paths) if paths else np.empty(0, np.intp)

    def compute_attribution(
        self, sample: Array, feature_indices: IntArray, weights: FloatArray, values: FloatArray, mean: FloatArray
    ) -> FloatArray:
        """Multiply the axis, as a pattern, by the sample's difference from a mean sample. The sum is exact."""
        pattern = self.tree.reconstruct_sample(feature_indices, weights, adjoint=True)
        attribution = (pattern * self.tree.reconstruct_sample(feature_indices, values - mean)).sum(axis=-1)
        # Padding at odd sizes keeps the inverse from returning every coefficient, so a small residual can remain.
        energy = (pattern**2).sum(axis=-1) + 1e-300
        return np.asarray(attribution + (weights @ (values - mean) - attribution.sum()) * energy / energy.sum())

    def synthesize_sample(self, feature_indices: IntArray, values: FloatArray) -> FloatArray:
        return self.tree.reconstruct_sample(feature_indices, values)

    def compute_node_response(self, sample: Array, path: str) -> FloatArray:
        return np.asarray(self.tree.compute_node_coefficients(sample, path).mean(axis=-1))
