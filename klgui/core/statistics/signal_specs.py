"""The undecimated packet nodes of a signal, and the measures that are pooled over each."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import product

from klgui.core.packets.nodes import PacketNode
from klgui.core.packets.paths import compute_frequency_band, list_node_paths
from klgui.core.statistics.signal_kernels import PoolingTerm
from klgui.runtime.messages import fill_template, tr

ENVELOPE_LETTER = "e"
"""In a path: the magnitude of the node before it. `a` and `d` are the low and high pass."""

_SEGMENT_TEMPLATES = {4: tr("{measure}, quarter {number}"), 8: tr("{measure}, eighth {number}")}


@dataclass(frozen=True)
class SignalMeasure:
    """A pooling term, with its identifier, its title and its parameters."""

    key: str
    title: str
    term: PoolingTerm
    sign: int = 1
    """-1 negates the node first."""
    threshold_factor: float = 0
    """The threshold of ABOVE_THRESHOLD, in mean magnitudes of the node."""
    is_signal_relative: bool = False
    """The threshold is in mean magnitudes of the whole signal instead."""
    is_offset_from_mean: bool = False
    """The value is a distance from the signal's mean, in the direction of `sign`."""

    @property
    def has_unit(self) -> bool:
        return self.term not in (PoolingTerm.ABOVE_THRESHOLD, PoolingTerm.ZERO_CROSSING)

    @property
    def is_logarithmic(self) -> bool:
        return self.has_unit and not self.is_offset_from_mean


def _make_threshold_measures(
    factors: tuple[str, ...], above: str, below: str, is_signal_relative: bool
) -> tuple[SignalMeasure, ...]:
    """Make the fractions of values above each factor and below its negative. `above` and `below` are templates."""
    suffix = "-signal" if is_signal_relative else ""
    return tuple(
        SignalMeasure(
            f"{key}-{factor}{suffix}", template.format(factor=factor), PoolingTerm.ABOVE_THRESHOLD, sign,
            float(Fraction(factor)), is_signal_relative,
        )
        for factor in factors
        for key, template, sign in (("above", above, 1), ("below", below, -1))
    )  # fmt: skip


# Unlike the mean and the extremes, neither is made constant by the common normalisations.
_LEVELS = (
    SignalMeasure("upper-level", tr("upper level"), PoolingTerm.POSITIVE_PART, is_offset_from_mean=True),
    SignalMeasure("lower-level", tr("lower level"), PoolingTerm.POSITIVE_PART, -1, is_offset_from_mean=True),
)
_MAGNITUDES = (
    SignalMeasure("magnitude", tr("mean magnitude"), PoolingTerm.MAGNITUDE),
    SignalMeasure("rms", tr("RMS"), PoolingTerm.SQUARE),
    SignalMeasure("crossings", tr("zero-crossing rate"), PoolingTerm.ZERO_CROSSING),
)
_PEAKS = (
    SignalMeasure("max", tr("highest peak"), PoolingTerm.PEAK),
    SignalMeasure("min", tr("deepest trough"), PoolingTerm.PEAK, -1),
)
_SIGNED_MEANS = (
    SignalMeasure("positive-mean", tr("mean positive part"), PoolingTerm.POSITIVE_PART),
    SignalMeasure("negative-mean", tr("mean negative part"), PoolingTerm.POSITIVE_PART, -1),
)
_FRACTIONS = (
    SignalMeasure("positive-fraction", tr("positive share"), PoolingTerm.ABOVE_THRESHOLD),
    *_make_threshold_measures(
        ("1/4", "1", "2"),
        tr("share above {factor} × mean magnitude"),
        tr("share below −{factor} × mean magnitude"),
        is_signal_relative=False,
    ),
)
_SIGNAL_FRACTIONS = _make_threshold_measures(
    ("1/64", "1/16", "1/4"),
    tr("share above {factor} × the signal's magnitude"),
    tr("share below −{factor} × the signal's magnitude"),
    is_signal_relative=True,
)


@dataclass(frozen=True)
class SignalPoolSpec:
    """One measure of one node, over one of `segment_count` equal segments of the signal."""

    path: str
    measure: SignalMeasure
    segment_index: int
    segment_count: int

    @property
    def key(self) -> str:
        segment = f":{self.segment_index + 1}of{self.segment_count}" if self.segment_count > 1 else ""
        return self.measure.key + segment

    @property
    def title(self) -> str:
        template = _SEGMENT_TEMPLATES.get(self.segment_count, "{measure}")
        return fill_template(template, measure=self.measure.title, number=self.segment_index + 1)


@dataclass(frozen=True)
class _PoolConfig:
    """The split counts give how often each octave is split again, for pooling over 1, 4 and 8 segments."""

    whole_split_count: int
    quarter_split_count: int
    eighth_split_count: int
    band_levels: int
    has_second_order: bool = False
    """Adds envelopes, and thresholds relative to the magnitude of the whole signal."""
    measures: tuple[SignalMeasure, ...] = _MAGNITUDES + _PEAKS + _FRACTIONS


_SIGNAL_ONLY, _NO_NODES = -1, -2

# From the most statistics to the fewest, so that many channels can share one budget of statistics.
POOL_CONFIGS = (
    _PoolConfig(3, 2, 1, 7, has_second_order=True),
    _PoolConfig(2, 1, 0, 6, has_second_order=True),
    _PoolConfig(1, 0, 0, 6),
    _PoolConfig(0, 0, _SIGNAL_ONLY, 4),
    _PoolConfig(0, _SIGNAL_ONLY, _NO_NODES, 0),
    _PoolConfig(0, _NO_NODES, _NO_NODES, 0, measures=_MAGNITUDES),
)


def _list_packet_paths(levels: int, split_count: int) -> list[str]:
    """List the root, and the detail of every octave split again up to `split_count` times."""
    details = [
        "a" * octave + "d" + "".join(suffix)
        for octave in range(levels)
        for depth in range(min(split_count, levels - 1 - octave) + 1)
        for suffix in product("ad", repeat=depth)
    ]
    return [] if split_count == _NO_NODES else ["", *details]


def _list_envelope_paths(levels: int) -> list[str]:
    """List the details of the magnitude of each octave's detail, at every second lower octave."""
    return [
        "a" * octave + "d" + ENVELOPE_LETTER + "a" * extra_depth + "d"
        for octave in range(levels)
        for extra_depth in range(0, levels - octave - 1, 2)
    ]


def _make_pools(
    paths: Iterable[str], measures: tuple[SignalMeasure, ...], segment_count: int = 1
) -> list[SignalPoolSpec]:
    return [
        SignalPoolSpec(path, measure, index, segment_count)
        for path in paths
        for measure in measures
        for index in range(segment_count)
    ]


@lru_cache(maxsize=32)
def list_pool_specs(levels: int, config_index: int, is_segmented: bool) -> tuple[SignalPoolSpec, ...]:
    """List one channel's statistics, grouped by node, with the nodes in depth-first order."""
    config = POOL_CONFIGS[config_index]
    depth = min(config.band_levels, max(levels - 1, 0))
    pools = _make_pools([""], _LEVELS)
    pools += _make_pools(_list_packet_paths(levels, config.whole_split_count), config.measures)
    pools += _make_pools((path for path in list_node_paths(1, depth) if len(path) == depth), _MAGNITUDES)
    if config.has_second_order:
        pools += _make_pools(_list_envelope_paths(levels), config.measures)
        pools += _make_pools(_list_packet_paths(levels, config.whole_split_count - 1)[1:], _SIGNAL_FRACTIONS)
    if is_segmented:
        pools += _make_pools([""], _LEVELS, 8)
        pools += _make_pools(_list_packet_paths(levels, config.quarter_split_count), _PEAKS, 4)
        pools += _make_pools(_list_packet_paths(levels, config.eighth_split_count), _SIGNED_MEANS, 8)
    # The RMS of a z-normalised signal is 1 plus rounding, which standardising would amplify.
    unique_pools = dict.fromkeys(pool for pool in pools if pool.path or pool.measure.term != PoolingTerm.SQUARE)
    return tuple(sorted(unique_pools, key=lambda pool: pool.path))


def include_ancestor_paths(paths: Iterable[str]) -> list[str]:
    """Add all ancestors, in depth-first order: a node's parent is the latest path that is one letter shorter."""
    return sorted({leaf[:end] for leaf in set(paths) for end in range(len(leaf) + 1)})


def make_signal_node(path: str) -> PacketNode:
    """Describe the node at `path`. An envelope and its descendants keep the band of their carrier."""
    carrier, rectified, suffix = path.partition(ENVELOPE_LETTER)
    if not path:
        title = tr("whole signal")
    elif "d" not in path:
        title = tr("trend")
    elif not rectified:
        title = tr("waves")
    elif not suffix:
        title = tr("strength of waves")
    elif "d" not in suffix:
        title = tr("{factor}× smoothed strength of waves", factor=2 ** len(suffix))
    else:
        title = tr("{factor}× slower changes in the strength of waves", factor=2 ** len(suffix))
    return PacketNode(path, path[:-1] if path else None, title, compute_frequency_band(carrier, 1))
