"""The description of a node, for the tree browser and feature names."""

from dataclasses import dataclass

FrequencyBand = tuple[tuple[float, float], ...]
"""(low, high) in cycles per sample, 0 to 0.5, for each axis: (vertical, horizontal) or (time,)."""


@dataclass(frozen=True)
class PacketNode:
    """Describe one node of a packet tree."""

    path: str
    """Unique within its tree. The root's is empty."""
    parent_path: str | None
    title: str
    """Translated, non-technical and without units, such as "horizontal edges"."""
    band: FrequencyBand
