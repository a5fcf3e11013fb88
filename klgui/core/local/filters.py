"""The filters of the local statistics, and the features that are built on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

import numpy as np

from klgui.core.local.kernels import correlate_plane
from klgui.core.packets.nodes import FrequencyBand, PacketNode
from klgui.core.statistics.image_filters import FILTERS, compute_filter_taps
from klgui.runtime.arrays import FloatArray
from klgui.runtime.messages import tr

_FULL_BAND = ((0.0, 0.5), (0.0, 0.5))


@dataclass(frozen=True, eq=False)
class LocalFilter:
    """One or more correlation kernels, and the rule that combines their responses at each pixel."""

    code: str
    """Unique among the filters of one feature list."""
    title: str
    band: FrequencyBand
    """At level 0."""
    kernels: tuple[FloatArray, ...]
    """2-D arrays of odd sizes."""
    combination: Literal["max", "norm"] = "max"
    """The largest response, or the Euclidean norm of the responses. "max" keeps the sign of a single kernel."""

    @cached_property
    def radius(self) -> int:
        return int(max(max(taps.shape) for taps in self.kernels)) // 2

    def compute_response(self, plane: FloatArray) -> FloatArray:
        """Filter a C-contiguous float32 `plane`."""
        response, is_norm = np.empty_like(plane), self.combination == "norm"
        for index, taps in enumerate(self.kernels):
            output = np.empty_like(plane) if index else response
            correlate_plane(plane, np.ascontiguousarray(taps, np.float32), output)
            if is_norm:
                np.square(output, out=output)
            if index:
                (np.add if is_norm else np.maximum)(response, output, out=response)
        return np.sqrt(response, out=response) if is_norm else response


@dataclass(frozen=True)
class LocalFeature:
    """The response of `filter` on level `level` of the image pyramid, or the logarithm of its envelope."""

    filter: LocalFilter
    level: int
    pooling_depth: int | None = None
    """None for the response itself. Otherwise its magnitude is averaged over about 2^(`pooling_depth` + 1) cells."""

    @property
    def output_level(self) -> int:
        """The pyramid level at which the feature is stored."""
        return self.level + (self.pooling_depth or 0)

    @property
    def node_path(self) -> str:
        return f"{self.level}/{self.filter.code}"


@cache
def create_packet_filters(wavelet: str = "haar") -> dict[str, LocalFilter]:
    """Create the undecimated packet filters of `wavelet`, by their code in `FILTERS`.

    "a" is the smooth part. "h", "v", "r" and "f" respond to edges, "hh", "vv", "rr" and "ff" to lines, and "dd" to
    speckle. "spots", "edges", "lines", "ridges" and "valleys" do not depend on the orientation.
    """
    smooth, edge, line = compute_filter_taps(wavelet)
    h, v, hh, vv = np.outer(edge, smooth), np.outer(smooth, edge), np.outer(line, smooth), np.outer(smooth, line)
    spots, twist = (hh + vv) / 2, np.outer(edge, edge)
    linear = {"a": np.outer(smooth, smooth), "h": h, "v": v, "r": (h + v) / 2**0.5, "f": (h - v) / 2**0.5}
    linear |= {"hh": hh, "vv": vv, "rr": spots - twist, "ff": spots + twist, "dd": np.outer(line, line), "spots": spots}
    ridges = tuple(linear[code] for code in ("hh", "vv", "rr", "ff"))
    maxima = {code: (taps,) for code, taps in linear.items()}
    kernels = {"ridges": ridges, "valleys": tuple(-taps for taps in ridges), **maxima}
    norms = {"edges": (h, v), "lines": ((hh - vv) / 2, twist)}
    return {
        code: LocalFilter(code, FILTERS[code].title, FILTERS[code].band, taps, "norm" if code in norms else "max")
        for code, taps in (kernels | norms).items()
    }


def create_long_line_filters(length: float, width: float, angle_count: int = 8) -> tuple[LocalFilter, LocalFilter]:
    """Create the filters of long bright lines and of long dark lines, at any angle.

    Each kernel is the second derivative across a truncated Gaussian, whose standard deviations in cells are `length`
    and `width`. It sums to zero.
    """
    radius, kernels = round(1.6 * length), []
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    for angle in np.arange(angle_count) * np.pi / angle_count:
        along, across = (
            (x * np.cos(angle) + y * np.sin(angle)) / length,
            (y * np.cos(angle) - x * np.sin(angle)) / width,
        )
        window = np.exp(-(along**2 + across**2) / 2)
        window[window < 0.03] = 0
        window /= window.sum()
        kernels.append((window * ((window * across**2).sum() - across**2)).astype(np.float32))
    return (
        LocalFilter("long ridges", tr("long bright lines"), _FULL_BAND, tuple(kernels)),
        LocalFilter("long valleys", tr("long dark lines"), _FULL_BAND, tuple(-taps for taps in kernels)),
    )


def list_local_nodes(features: Sequence[LocalFeature]) -> list[PacketNode]:
    """List the root, a node for each pyramid level, and below those the node at each feature's `node_path`."""
    nodes = {"": PacketNode("", None, tr("whole image"), _FULL_BAND)}
    for feature in sorted(features, key=lambda feature: feature.level):
        scale, parent_path = 2**feature.level, str(feature.level)
        title = tr("level {level}", level=feature.level)
        nodes[parent_path] = PacketNode(parent_path, "", title, _divide_band(_FULL_BAND, scale))
        band = _divide_band(feature.filter.band, scale)
        nodes[feature.node_path] = PacketNode(feature.node_path, parent_path, feature.filter.title, band)
    return list(nodes.values())


def _divide_band(band: FrequencyBand, divisor: int) -> FrequencyBand:
    return tuple((low / divisor, high / divisor) for low, high in band)
