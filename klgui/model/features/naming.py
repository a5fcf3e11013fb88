"""Names of bands, positions and frequencies, in the data's units."""

from collections.abc import Sequence

from klgui.core.packets.nodes import FrequencyBand, PacketNode
from klgui.data.kinds import DataKind
from klgui.data.schema import InputSchema
from klgui.runtime.messages import tr

# Translated once, since a ranking can name millions of features.
_AT_PIXEL, _AT_COORDINATE = tr("at x {x}, y {y}"), tr("at {coordinate}")
_MAGNITUDE_IN_HERTZ = tr("magnitude at {frequency} Hz")
_MAGNITUDE_IN_CYCLES = tr("magnitude at {frequency} cycles/{unit}")
_PIXEL_UNITS = tr("px"), tr("px")
_POINT_UNITS, _AXIS_UNITS = (tr("points"), tr("point")), (tr("axis units"), tr("axis unit"))


def format_node_name(node: PacketNode, schema: InputSchema) -> str:
    """Return a name such as "horizontal edges, 2–4 µm" or "detail, 310–375 Hz"."""
    return node.title if node.parent_path is None else f"{node.title}, {format_band(node.band, schema)}"


def format_band(band: FrequencyBand, schema: InputSchema) -> str:
    """Format the highest axis of `band`: in hertz for a time axis, and otherwise as a range of sizes."""
    low, high = max(band, key=sum)
    step, unit, _ = _get_sampling_step(schema)
    if unit == "s":
        return f"{format_range(low / step, high / step)} Hz"
    # A wave's crest or trough is half its period wide.
    if low == 0:
        return tr("over {size} {unit}", size=_format_rounded(step / (2 * high)), unit=unit)
    return f"{format_range(step / (2 * high), step / (2 * low))} {unit}"


def format_position(position: Sequence[int], schema: InputSchema) -> str:
    """Format (row, column) in pixels, or (index,) on the signal's axis."""
    if len(position) == 2:
        return _AT_PIXEL.format(x=position[1], y=position[0])
    (index,) = position
    if schema.axis and index < len(schema.axis):
        return _AT_COORDINATE.format(coordinate=f"{schema.axis[index]:.8g} {schema.unit}".rstrip())
    coordinate = f"{index * schema.spacing:.8g} {schema.unit}".rstrip() if schema.spacing else index
    return _AT_COORDINATE.format(coordinate=coordinate)


def format_magnitude_name(cycles_per_sample: Sequence[float], schema: InputSchema) -> str:
    """Name the Fourier magnitude at a frequency, which has one component for each axis."""
    step, unit, singular_unit = _get_sampling_step(schema)
    components = [f"{component / step:.7g}" for component in cycles_per_sample]
    frequency = components[0] if len(components) == 1 else f"x {components[1]}, y {components[0]}"
    template = _MAGNITUDE_IN_HERTZ if unit == "s" else _MAGNITUDE_IN_CYCLES
    return template.format(frequency=frequency, unit=singular_unit)


def get_frequency_axis(schema: InputSchema) -> tuple[float, str]:
    """Return the Nyquist frequency and its unit: hertz for a time axis, and otherwise cycles per unit."""
    step, unit, singular_unit = _get_sampling_step(schema)
    return 0.5 / step, "Hz" if unit == "s" else tr("cycles/{unit}", unit=singular_unit)


def _get_sampling_step(schema: InputSchema) -> tuple[float, str, str]:
    """Return the distance between two values, and its unit in the plural and in the singular."""
    if not schema.spacing:
        return (1.0, *_PIXEL_UNITS) if schema.kind is DataKind.IMAGES else (1.0, *_POINT_UNITS)
    units = (schema.unit, schema.unit.removesuffix("s")) if schema.unit else _AXIS_UNITS
    return abs(schema.spacing), *units


def format_range(low: float, high: float, min_digits: int = 3) -> str:
    """Format a range with at least `min_digits` significant digits, and enough to distinguish its ends."""
    digits = next((count for count in range(2, 8) if _format_rounded(low, count) != _format_rounded(high, count)), 8)
    return f"{_format_rounded(low, max(digits, min_digits))}–{_format_rounded(high, max(digits, min_digits))}"


def _format_rounded(value: float, digits: int = 3) -> str:
    return f"{float(f'{value:.{digits}g}'):.10g}"
