"""Selects among the blocks of a file, such as its spectra, channel groups or image series."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from klgui.data.file_samples import FileSamples
from klgui.data.options import ParseInfo
from klgui.runtime.errors import InputError
from klgui.runtime.messages import format_names, tr


@dataclass(frozen=True)
class BlockSelection:
    """The names of the blocks to read, among `all_names`."""

    names: list[str]
    all_names: tuple[str, ...]
    ambiguities: tuple[str, ...] = ()

    def annotate_samples(self, contents: FileSamples, variable: str | None = None) -> FileSamples:
        """Attach the block names and the ambiguity. With `variable`, other files must supply the same block."""
        if len(self.all_names) == 1 and not variable:
            return contents
        parse_info = ParseInfo(variable=variable, variable_names=self.all_names)
        return replace(contents, parse_info=parse_info, ambiguities=(*self.ambiguities, *contents.ambiguities))


def select_blocks(all_names: Sequence[str], default_names: Sequence[str], variable: str | None) -> BlockSelection:
    """Select the blocks that the `variable` option matches.

    Parameters
    ----------
    all_names : sequence of str
        Unique block names, in file order.
    default_names : sequence of str
        The selection if `variable` is unset. An ambiguity lists the blocks that it omits.
    variable : str or None
        An exact name, or else a case-insensitive substring in which "*" is a wildcard.
    """
    if variable:
        pattern = f"*{variable.casefold()}*"
        names = [name for name in all_names if name == variable]
        names = names or [name for name in all_names if fnmatchcase(name.casefold(), pattern)]
        if not names:
            raise InputError(
                "no variable matches {name!r}. Set {option} to one of {names}.",
                code="variable_not_found",
                name=variable,
                option="variable",
                names=format_names(all_names),
            )
        return BlockSelection(names, tuple(all_names))
    default_set = set(default_names)
    omitted_names = [name for name in all_names if name not in default_set]
    ambiguity = tr(
        "Read: {names}. The file also holds {omitted_names}; set {option} to read one of those.",
        code="blocks_omitted",
        names=format_names(default_names),
        omitted_names=format_names(omitted_names),
        option="variable",
    )
    return BlockSelection(list(default_names), tuple(all_names), (ambiguity,) if omitted_names else ())


def find_largest_group(layout_by_name: Mapping[str, Hashable]) -> list[str]:
    """Return the names that share the most frequent layout. Between equally frequent layouts, the first is used."""
    names_by_layout: dict[Hashable, list[str]] = {}
    for name, layout in layout_by_name.items():
        names_by_layout.setdefault(layout, []).append(name)
    return max(names_by_layout.values(), key=len)


def require_equal_layouts(layout_by_name: Mapping[str, Hashable], names: Sequence[str]) -> None:
    """Raise InputError unless the blocks in `names` have one layout, and so can be samples of one data set."""
    if len({layout_by_name[name] for name in names}) > 1:
        raise InputError(
            "{names} differ in their channels, axes or units. Set {option} to one of them.",
            code="blocks_differ",
            names=format_names(names),
            option="variable",
        )
