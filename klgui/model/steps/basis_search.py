"""The best-basis search, replayed from the node scores of a fit."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from klgui.core.packets.paths import iter_basis_picks, list_node_paths
from klgui.runtime.arrays import FloatArray, IntArray
from klgui.runtime.messages import format_names, tr


@dataclass(frozen=True, eq=False)
class BasisSearch:
    """The picks of the search in order, and the nodes that each removes."""

    paths: tuple[str, ...]
    """Level by level."""
    scores: FloatArray
    pick_indices: IntArray
    """The index in `paths` of each pick."""
    deciding_picks: IntArray
    """For each node, the index in `pick_indices` of the pick that takes or removes it."""

    @classmethod
    def from_scores(cls, scores: Mapping[str, float], ndim: int, levels: int) -> BasisSearch:
        """Replay the search over the `scores` of a complete tree."""
        paths, picks = list_node_paths(ndim, levels), list(iter_basis_picks(scores))
        deciding_picks: dict[str, int] = {}
        for pick_index, pick in enumerate(picks):
            for length in range(len(pick) + 1):
                deciding_picks.setdefault(pick[:length], pick_index)
        for path in paths[1:]:  # the remaining nodes are descendants, and a parent precedes its children
            deciding_picks.setdefault(path, deciding_picks[path[:-1]])
        node_indices = {path: index for index, path in enumerate(paths)}
        return cls(
            paths,
            np.array([scores[path] for path in paths]),
            np.array([node_indices[pick] for pick in picks]),
            np.array([deciding_picks[path] for path in paths]),
        )

    @property
    def depths(self) -> IntArray:
        return np.array(list(map(len, self.paths)))

    def list_removed_paths(self, pick_index: int) -> tuple[list[str], list[str]]:
        """List the ancestors and the descendants that a pick removes, without those that earlier picks removed."""
        depth = len(self.paths[self.pick_indices[pick_index]])
        paths = [self.paths[index] for index in np.flatnonzero(self.deciding_picks == pick_index)]
        return [path for path in paths if len(path) < depth], [path for path in paths if len(path) > depth]

    def describe_pick(self, pick_index: int) -> str:
        """Name a pick, its score and the nodes that it removes."""
        ancestors, descendants = (
            format_names(paths, 6, format_node_path) or tr("none") for paths in self.list_removed_paths(pick_index)
        )
        return tr(
            "Pick {number:,} of {count:,}: {node}, with F = {score:.4f}. "
            "Ancestors removed: {ancestors}. Descendants removed: {descendants}.",
            number=pick_index + 1,
            count=len(self.pick_indices),
            node=format_node_path(self.paths[self.pick_indices[pick_index]]),
            score=self.scores[self.pick_indices[pick_index]],
            ancestors=ancestors,
            descendants=descendants,
        )


def format_node_path(path: str) -> str:
    """Return a node's path in brackets, as feature names give it."""
    return f"[{path}]" if path else tr("the root")
