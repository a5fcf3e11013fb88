"""The directly interpretable quantities on which classes are compared."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from klgui.runtime.arrays import Array, FloatArray
from klgui.runtime.messages import tr


class QuantityKind(StrEnum):
    """What a quantity measures. A member equals its string value."""

    COLUMN = "column"
    OBJECT_AREA = "object_area"
    OBJECT_COUNT = "object_count"
    FRAGMENT_COUNT = "fragment_count"
    OBJECT_SHAPE = "object_shape"
    BRIGHTNESS = "brightness"
    BACKGROUND = "background"
    RADIAL_PROFILE = "radial_profile"
    CHANNEL_CORRELATION = "channel_correlation"
    TEXTURE = "texture"
    ORIENTATION = "orientation"
    OFFSET = "offset"
    IMPULSIVENESS = "impulsiveness"
    BAND_POWER = "band_power"
    LEVEL = "level"
    LOCAL_CONTRAST = "local_contrast"
    PEAK_HEIGHT = "peak_height"
    PEAK_POSITION = "peak_position"


@dataclass(frozen=True)
class QuantityWording:
    """Translated templates, whose placeholders are `Quantity.parameters`."""

    title: str
    increase: str = tr("{title} is higher: {value} against {control_value}")
    decrease: str = tr("{title} is lower: {value} against {control_value}")
    """These two may also hold {title}, {value}, {control_value} and, for a ratio, {percent}."""
    is_ratio: bool = False
    """Whether logarithms are compared, provided that every value is positive."""


@dataclass(frozen=True, eq=False)
class Quantity:
    """One number that is measured on each sample."""

    kind: QuantityKind
    wording: QuantityWording
    parameters: Mapping[str, str] = field(default_factory=dict)
    channel_index: int | None = None
    channel_name: str = ""
    """Appended to the texts. Empty if the data has one channel, or if `parameters` name it."""
    interval: tuple[float, float] | None = None
    """The ascending range of frequencies, periods or axis positions on which the value depends."""
    window: tuple[int, int] | None = None
    """The centre index and the width of the values that a level or a local contrast averages."""

    @property
    def title(self) -> str:
        return self._append_channel(self.wording.title.format_map(self.parameters))

    def describe_change(self, value: float, control_value: float, is_ratio: bool) -> str:
        """Return a sentence on the change from `control_value` to `value`, without a full stop."""
        wording = self.wording if is_ratio == self.wording.is_ratio else QuantityWording(self.wording.title)
        value_text, control_text = format_distinct_values(value, control_value)
        text = (wording.increase if value > control_value else wording.decrease).format(
            **self.parameters,
            title=wording.title.format_map(self.parameters),
            value=value_text,
            control_value=control_text,
            percent=_format_ratio(value / control_value) if is_ratio else "",
        )
        return self._append_channel(text)

    def _append_channel(self, text: str) -> str:
        return tr("{text} ({channel})", text=text, channel=self.channel_name) if self.channel_name else text


@dataclass(frozen=True, eq=False)
class QuantitySet:
    """Quantities, and the function that measures them. Neither depends on the labels."""

    quantities: Sequence[Quantity]
    measure_batch: Callable[[Array], FloatArray]
    """Maps samples (n_samples, *shape, n_channels) to (n_samples, n_quantities). NaN marks an undefined value."""


def concatenate_quantity_sets(quantity_sets: Sequence[QuantitySet]) -> QuantitySet:
    """Join the quantities of several sets, in order."""
    return QuantitySet(
        [quantity for entry in quantity_sets for quantity in entry.quantities],
        lambda batch: np.hstack([entry.measure_batch(batch) for entry in quantity_sets]),
    )


def _format_ratio(ratio: float) -> str:
    """Format a change as a percentage such as "34%" or, for a large increase, as a factor such as "21×"."""
    percent = 100 * abs(ratio - 1)
    if ratio >= 3:
        return f"{format_significant(ratio, 2)}×"
    if ratio < 0.01:  # a decrease that leaves a remainder must not be rounded to 100%
        return f"{min(percent, 99.9):.1f}%"
    return f"{percent:.2g}%" if percent < 2 else f"{percent:.0f}%"


def format_significant(value: float, digits: int = 3) -> str:
    """Round to `digits` significant digits. Thousands are separated from 10,000, so that a wavenumber has no comma."""
    rounded = float(f"{value:.{digits}g}") + 0.0
    return format(rounded, ",.12g" if abs(rounded) >= 10_000 else ".12g").replace("-", "−")


def format_distinct_values(first: float, second: float) -> tuple[str, str]:
    """Format two values with at least three significant digits, and enough to give two of their difference."""
    ratio = max(abs(first), abs(second)) / abs(first - second) if first != second else 1
    digits = int(np.clip(np.log10(ratio) + 2.5, 3, 12))
    return format_significant(first, digits), format_significant(second, digits)
