"""Names of nodes and features for the window. `FeatureSet.get_names` is frozen, since saved picks use it."""

import re

from klgui.core.packets.nodes import PacketNode
from klgui.core.statistics.image_filters import NODE_FILTERS
from klgui.core.statistics.signal_specs import ENVELOPE_LETTER
from klgui.data.kinds import DataKind
from klgui.data.schema import InputSchema
from klgui.model.features.feature_set import FeatureSet
from klgui.model.features.naming import format_band, format_node_name, format_range
from klgui.runtime.arrays import IntArray
from klgui.runtime.messages import tr

_SEGMENT_PATTERN = re.compile(r":(\d+)of(\d+)")
"""The 1-based segment number and the segment count in the id of a signal statistic."""


def format_node_label(node: PacketNode, schema: InputSchema) -> str:
    """Return a name such as "whole image" or "amplitude modulation at 94–188 Hz of the band 750–1500 Hz"."""
    if node.parent_path is None:
        return tr("whole image") if schema.kind is DataKind.IMAGES else tr("whole signal")
    band = format_band(node.band, schema)
    if schema.kind is DataKind.IMAGES:
        match node.path.split("/"):
            case _, source, pattern if pattern != "a":
                titles = {"source": NODE_FILTERS[source].title, "pattern": NODE_FILTERS[pattern].title}
                return tr("patchiness of {source}, {band} (measured as {pattern})", band=band, **titles)
        return format_node_name(node, schema)
    _, is_envelope, suffix = node.path.partition(ENVELOPE_LETTER)
    if "d" in suffix:
        modulation = format_band(
            tuple((low / 2 ** len(suffix), high / 2 ** len(suffix)) for low, high in node.band), schema
        )
        return tr("amplitude modulation at {modulation} of the band {band}", modulation=modulation, band=band)
    if is_envelope:
        return (tr("smoothed envelope of the band {band}") if suffix else tr("envelope of the band {band}")).format(
            band=band
        )
    if schema.axis and schema.unit != "s" and "d" in node.path:
        return tr("peaks {band} wide", band=band)
    return format_node_name(node, schema)


def list_feature_labels(feature_set: FeatureSet, feature_indices: IntArray, schema: InputSchema) -> list[str]:
    """Return the features' names with each node's name and path replaced by its label.

    On a spectral axis, the statistic of a segment also gets the segment's range.
    """
    labels, nodes = feature_set.get_names(feature_indices, schema), feature_set.nodes
    for index, node_index in enumerate(feature_set.get_node_indices(feature_indices).tolist()):
        if node_index >= 0:
            node = nodes[node_index]
            prefix = f"{format_node_name(node, schema)} [{node.path}]"
            labels[index] = labels[index].replace(prefix, format_node_label(node, schema), 1)
    if schema.axis and nodes:
        ids = feature_set.get_ids(feature_indices, schema)
        return [
            label + _format_segment_range(key, schema.axis, schema.unit) for label, key in zip(labels, ids, strict=True)
        ]
    return labels


def _format_segment_range(feature_id: str, axis: tuple[float, ...], unit: str) -> str:
    """Return a suffix such as " (1689–1801 1/cm)", or "" if `feature_id` has no segment."""
    if not (match := _SEGMENT_PATTERN.search(feature_id)):
        return ""
    number, count = map(int, match.groups())
    # Rounded outwards, as in `get_segment_bounds`.
    low, high = sorted((axis[(number - 1) * len(axis) // count], axis[(number * len(axis) - 1) // count]))
    text = f"{format_range(low, high, min_digits=4)} {unit}"
    return f" ({text.rstrip()})"
