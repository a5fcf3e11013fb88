"""The format-independent representation of an exported table."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from klgui.runtime.arrays import Array
from klgui.runtime.messages import tr
from klgui.runtime.parallel import make_slices
from klgui.runtime.progress import Progress

CHUNK_CELL_COUNT = 2**14
"""Work on this many cells holds the GIL for a few milliseconds."""
_FLOAT_INTEGER_LIMIT = 2**53


@dataclass(frozen=True, eq=False)
class ColumnBlock:
    """Columns that belong together. In a file of arrays they are one variable."""

    name: str
    values: Array
    """(N,) numbers or str objects, or (N, k) numbers. NaN and "" stand for no value."""
    description: str
    column_names: tuple[str, ...] = ()
    """The headers of (N, k) values."""
    has_integers: bool = False
    """Whether (N,) floats stand for integers, of which some may be missing."""

    @classmethod
    def from_array(cls, name: str, values: Array, description: str, progress: Progress) -> ColumnBlock:
        """Create a column from an array of any dtype. Values that are not numbers become text."""

        def format_cells(cells: Array) -> list[str]:
            return ["" if cell is None or cell != cell else str(cell) for cell in cells]

        is_numeric = values.dtype.kind in "biuf"
        return cls(name, values if is_numeric else format_in_chunks(format_cells, values, progress), description)

    @property
    def headers(self) -> tuple[str, ...]:
        return self.column_names or (self.name,)

    @property
    def is_text(self) -> bool:
        return self.values.dtype == object

    def append_empty_rows(self, row_count: int) -> ColumnBlock:
        """Return the block with `row_count` more rows that have no value."""
        values, is_integer = self.values, self.values.dtype.kind in "biu"
        if is_integer and np.abs(values.astype(float)).max(initial=0) >= _FLOAT_INTEGER_LIMIT:
            values = values.astype(str).astype(object)
        is_text = values.dtype == object
        padding = np.full((row_count, *values.shape[1:]), "" if is_text else np.nan, object if is_text else float)
        return replace(self, values=np.concatenate([values, padding]), has_integers=self.has_integers or is_integer)


@dataclass(frozen=True, eq=False)
class ExportTable:
    """Blocks of columns with equal numbers of rows, and notes on them."""

    title: str
    blocks: tuple[ColumnBlock, ...]
    notes: tuple[str, ...] = ()
    warning: str = ""
    """Shown to the user on export, since a CSV file cannot hold it."""

    def __len__(self) -> int:
        return len(self.blocks[0].values)

    @property
    def headers(self) -> list[str]:
        return [header for block in self.blocks for header in block.headers]

    @property
    def about_lines(self) -> tuple[str, ...]:
        return (self.warning, *self.notes) if self.warning else self.notes

    def append_user_columns(self, blocks: Iterable[ColumnBlock]) -> ExportTable:
        """Return the table with further columns that the user named. A name already in use gets a number."""
        used_names, added = set(self.headers), []
        for block in blocks:
            headers = tuple(reserve_unique_name(header, used_names, "{} ({})") for header in block.headers)
            renamed = replace(block, column_names=headers) if block.column_names else replace(block, name=headers[0])
            added.append(renamed)
        return replace(self, blocks=(*self.blocks, *added))

    def append_text_rows(self, cells_by_name: Mapping[str, Sequence[str]]) -> ExportTable:
        """Return the table with further rows, which are empty apart from the text columns in `cells_by_name`."""
        (row_count,) = set(map(len, cells_by_name.values()))
        blocks = tuple(block.append_empty_rows(row_count) for block in self.blocks)
        for block in blocks:
            if block.name in cells_by_name:
                block.values[len(self) :] = list(map(str, cells_by_name[block.name]))
        return replace(self, blocks=blocks)

    def iter_row_slices(self, progress: Progress) -> Iterator[slice]:
        """Yield slices of about CHUNK_CELL_COUNT cells, and report progress."""
        for rows in make_slices(len(self), CHUNK_CELL_COUNT // len(self.headers)):
            progress.report_progress(tr("Writing the table"), rows.start / len(self))
            yield rows


def make_text_array(items: Sequence[str]) -> Array:
    """Copy strings to an object array, in chunks so that other threads get the GIL."""
    values = np.empty(len(items), dtype=object)
    for chunk in make_slices(len(items), CHUNK_CELL_COUNT):
        values[chunk] = items[chunk]
    return values


def format_in_chunks(format_items: Callable[[Array], Sequence[str]], items: Array, progress: Progress) -> Array:
    """Apply `format_items` to chunks of `items`, and return the strings as an object array."""
    values = np.empty(len(items), dtype=object)
    for chunk in make_slices(len(items), CHUNK_CELL_COUNT):
        progress.check_cancelled()
        values[chunk] = format_items(items[chunk])
    return values


def reserve_unique_name(name: str, used_names: set[str], pattern: str) -> str:
    """Return `name`, numbered by `pattern` if it is in `used_names`, and add the result to `used_names`."""
    if name in used_names:
        name = next(candidate for number in count(2) if (candidate := pattern.format(name, number)) not in used_names)
    used_names.add(name)
    return name
