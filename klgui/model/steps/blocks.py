"""The content of a step, independent of how it is displayed."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from klgui.model.steps.basis_search import BasisSearch
from klgui.runtime.arrays import FloatArray, IntArray
from klgui.runtime.messages import fill_template, tr

_MAX_PRINTED_ROWS = 24
_MAX_LIST_COLUMNS = 3
_MAX_PRINTED_COLUMNS = 8
_MAX_HEAT_MAP_SIZE = 256
_ROUNDING_TOLERANCE = 1e-13
_ARROW_FRACTION = 0.45


def format_step_value(value: float) -> str:
    """Format to six significant digits, with a dash for NaN."""
    return "–" if np.isnan(value) else f"{value + 0.0:.6g}".replace("-", "−")


@dataclass(frozen=True)
class StepText:
    """A paragraph of explanation."""

    text: str


@dataclass(frozen=True, eq=False)
class StepMatrix:
    """A matrix or a table of numbers, with the formula that gives it."""

    title: str
    formula: str
    values: FloatArray
    row_names: Sequence[str]
    column_names: Sequence[str]

    @property
    def is_small(self) -> bool:
        """Whether the matrix is displayed as numbers, and not as a heat map. A narrow one always is."""
        row_count, column_count = len(self.row_names), len(self.column_names)
        return column_count <= (_MAX_PRINTED_COLUMNS if row_count <= _MAX_PRINTED_ROWS else _MAX_LIST_COLUMNS)

    def format_rows(self) -> list[list[str]]:
        """Return the name and the values of each leading row. A last row counts the others, if there are any."""
        # A value that is negligible in both its row and its column is rounding error.
        magnitudes = np.nan_to_num(np.abs(self.values), posinf=0)
        scales = [magnitudes.max(axis, keepdims=True) for axis in (0, 1) if magnitudes.shape[axis] > 1] or [magnitudes]
        is_negligible = np.abs(self.values) < _ROUNDING_TOLERANCE * np.minimum(scales[0], scales[-1])
        values = np.where(is_negligible, 0, self.values)[:_MAX_PRINTED_ROWS].tolist()
        rows = [[name, *map(format_step_value, row)] for name, row in zip(self.row_names, values, strict=False)]
        if omitted_count := len(self.values) - len(rows):
            rows.append([tr("and {count:,} more", count=omitted_count), *["…"] * len(self.column_names)])
        return rows

    def compute_heat_map(self) -> tuple[FloatArray, float]:
        """Return at most 256 × 256 evenly spaced values, scaled to [−1, 1], and the magnitude that 1 stands for."""
        row_step, column_step = (-(-size // _MAX_HEAT_MAP_SIZE) for size in self.values.shape)
        values = np.nan_to_num(self.values[::row_step, ::column_step])
        limit = float(np.quantile(np.abs(values), 0.995) or np.abs(values).max() or 1)
        return np.clip(values / limit, -1, 1), limit

    def describe_heat_map(self, limit: float) -> str:
        """Return the size and the color scale."""
        template = tr("{rows:,} × {columns:,}. Blue is negative and red positive, saturating at ±{limit:.3g}.")
        return fill_template(template, rows=len(self.row_names), columns=len(self.column_names), limit=limit)


@dataclass(frozen=True, eq=False)
class StepPlot:
    """Training samples in two coordinates, to be drawn with equal scales, or their distribution along one."""

    title: str
    formula: str
    points: FloatArray
    """(n, 2) or (n, 1)."""
    axis_names: Sequence[str]
    sample_indices: IntArray
    class_codes: IntArray
    """The data set's codes."""
    class_names: Sequence[str]
    directions: dict[str, FloatArray] = field(default_factory=dict)
    """Unit vectors by label, each reduced to the plot's two coordinates."""
    thresholds: dict[str, float] = field(default_factory=dict)

    def compute_arrows(self) -> tuple[FloatArray, dict[str, FloatArray]]:
        """Return the mean point, and the tip of an arrow from it for each direction that is visible in the plane."""
        origin = self.points.mean(axis=0)
        lengths = {label: float(np.linalg.norm(direction)) for label, direction in self.directions.items()}
        longest = max(lengths.values(), default=0) or 1
        scale = _ARROW_FRACTION * (np.ptp(self.points, axis=0).max() or 1) / longest
        visible_labels = (label for label, length in lengths.items() if length > 0.05 * longest)
        return origin, {label: origin + scale * self.directions[label] for label in visible_labels}


type StepBlock = StepText | StepMatrix | StepPlot | BasisSearch
