"""How points are coloured: by category or by a continuous value."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import lcm

import numpy as np
from PySide6.QtGui import QColor, QPainterPath

from klgui.runtime.arrays import Array, BoolArray, IntArray, count_class_codes
from klgui.runtime.messages import tr, tr_plural
from klgui.ui import theme
from klgui.ui.widgets.drawing import compute_finite_range
from klgui.ui.widgets.legend import Legend, LegendEntry

MarkerStyle = tuple[QColor, QPainterPath]

CLASS_STYLE_COUNT = lcm(len(theme.CLASS_COLORS), len(theme.MARKER_SHAPES))
COLOR_LEVEL_COUNT = 64
MAX_LEGEND_ENTRY_COUNT = 200


def compute_style_indices(codes: IntArray) -> Array:
    """Return the index into `list_class_markers()` of each class code."""
    table = (np.arange(codes.max(initial=0) + 2) % CLASS_STYLE_COUNT + 1).astype(np.uint8)
    table[-1] = 0
    styles: Array = table[codes]
    return styles


def list_class_markers() -> list[MarkerStyle]:
    """Return the marker of unlabelled samples, followed by every distinct class marker."""
    return [(theme.get_class_color(code), theme.get_class_shape(code)) for code in range(-1, CLASS_STYLE_COUNT)]


@dataclass(frozen=True, eq=False)
class CategoricalColors:
    """One color and marker shape per category."""

    codes: IntArray
    """Each point's index into `names`, or −1 for a missing value, which is gray."""
    names: Sequence[str] = ()
    title: str = ""
    missing_label: str = tr("no label")
    visible_mask: BoolArray | None = None
    """The points that are drawn, if not all are. A category without any gets no legend entry and no row."""

    @cached_property
    def counts(self) -> IntArray:
        """The number of visible points without a category, followed by the number in each category."""
        codes = self.codes if self.visible_mask is None else self.codes[self.visible_mask]
        return count_class_codes(codes, len(self.names))

    def get_category_name(self, code: int) -> str:
        """Return the name of a code, or `missing_label` for −1."""
        return self.names[code] if code >= 0 else self.missing_label

    def list_used_codes(self) -> list[int]:
        """Return the codes that occur, with −1 last."""
        return np.flatnonzero(self.counts[1:]).tolist() + [-1] * bool(self.counts[0])

    def compute_styles(self) -> tuple[Array, list[MarkerStyle]]:
        """Return each point's index into a list of markers, and that list."""
        if not self.counts[1:].any():  # without any category, gray points would look disabled
            return np.ones(len(self.codes), np.uint8), list_class_markers()
        return compute_style_indices(self.codes), list_class_markers()

    def build_legend(self) -> Legend:
        """Build a legend of the categories that occur, or of their number if they are too many."""
        used_codes = self.list_used_codes()
        if used_codes == [-1]:
            return Legend()
        if len(used_codes) > MAX_LEGEND_ENTRY_COUNT:
            return Legend([LegendEntry(tr_plural("{count:,} value", "{count:,} values", len(used_codes)))], self.title)
        return Legend([LegendEntry.from_class(self.get_category_name(code), code) for code in used_codes], self.title)


@dataclass(frozen=True, eq=False)
class ContinuousColors:
    """Colors from the sequential colormap, over the finite range of `values`."""

    values: Array
    """NaN is gray."""
    title: str = ""

    def compute_styles(self) -> tuple[Array, list[MarkerStyle]]:
        """Return each point's index into a list of markers, and that list. Index 0 is for NaN."""
        low, high = compute_finite_range(self.values)
        scale = (COLOR_LEVEL_COUNT - 1) / (high - low or 1)
        levels = np.clip((self.values - low) * scale + 1.5, 1, COLOR_LEVEL_COUNT)
        levels[np.isnan(levels)] = 0
        fractions = (np.nan, *np.linspace(0, 1, COLOR_LEVEL_COUNT))
        colors = [theme.sample_colormap(theme.SEQUENTIAL_COLORMAP, fraction) for fraction in fractions]
        return levels.astype(np.uint8), [(color, theme.MARKER_SHAPES[0]) for color in colors]

    def build_legend(self) -> Legend:
        """Build a color bar, with an entry for missing values if there are any."""
        entries = [LegendEntry.from_class(tr("missing"), -1)] if np.isnan(self.values).any() else []
        return Legend(entries, self.title, compute_finite_range(self.values))


ColorMapping = CategoricalColors | ContinuousColors
