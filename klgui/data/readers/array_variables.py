"""Selects the variable that holds the data among a file's named arrays."""

import re
from fnmatch import fnmatchcase

from klgui.data.readers.array_files import UNREADABLE_VARIABLE, NamedArrays
from klgui.data.tables.column_roles import LABEL_NAME_PATTERNS, split_name_words
from klgui.data.tables.kind_inference import is_monotonic
from klgui.runtime.arrays import Array
from klgui.runtime.errors import InputError
from klgui.runtime.messages import format_names, tr

_DATA_PATTERN = re.compile(r"(.* )?(x|data|fea|features|images|signals?|spectra)( train)?")


def list_numeric_variables(arrays: NamedArrays) -> tuple[str, ...]:
    """Return the names of the variables that hold more than one real number."""
    return tuple(name for name, values in arrays.items() if values.dtype.kind in "biuf" and values.size > 1)


def match_variable_names(names: tuple[str, ...], requested: str) -> list[str]:
    """Match names exactly, then with any numbers, then as a substring.

    Recorders number their variables by file, so "X105_DE_time" also finds "X118_DE_time".
    """
    pattern = re.compile(r"\d+".join(map(re.escape, re.split(r"\d+", requested))))
    return (
        [name for name in names if name == requested]
        or [name for name in names if pattern.fullmatch(name) and re.search(r"\d\d", requested)]
        or [name for name in names if fnmatchcase(name.casefold(), f"*{requested.casefold()}*")]
    )


def select_data_variable(arrays: NamedArrays, requested: str | None) -> tuple[str, tuple[str, ...]]:
    """Return the name of the variable that holds the data, and any ambiguity about it."""
    names = list_numeric_variables(arrays)
    complex_names = [name for name, values in arrays.items() if values.dtype.kind == "c"]
    if requested in complex_names or (complex_names and not names):
        raise InputError(
            "{name!r} holds complex numbers. Save their magnitude, or their real and imaginary parts as channels.",
            code="complex_variable",
            name=requested if requested in complex_names else complex_names[0],
        )
    if not names:
        raise InputError(
            "it holds no array of real numbers. Save the data as a plain numeric matrix.", code="no_numeric_array"
        )
    if requested:
        matches = match_variable_names(names, requested)
        if len(matches) == 1:
            return matches[0], ()
        parameters = {"name": requested, "option": "variable", "names": format_names(matches or names)}
        if matches:
            raise InputError(
                "several variables match {name!r}. Set {option} to one of {names}.",
                code="variable_not_unique",
                **parameters,
            )
        raise InputError(
            "no variable matches {name!r}. Set {option} to one of {names}.", code="variable_not_found", **parameters
        )
    max_size = max(arrays[name].size for name in names)
    candidates = [name for name in names if 4 * arrays[name].size > max_size and not _is_explicit_label(name)] or list(
        names
    )
    candidates = [name for name in candidates if arrays[name].squeeze().ndim > 1] or candidates
    candidates = [name for name in candidates if not _is_axis(arrays[name])] or candidates
    candidates = [name for name in candidates if _DATA_PATTERN.fullmatch(split_name_words(name))] or candidates
    candidates.sort(key=lambda name: "train" not in name.lower())
    ambiguity = tr(
        "Several variables could be the data: {names}. The first was read; set {option}.",
        code="several_variables",
        names=format_names(candidates),
        option="variable",
    )
    omissions = _describe_omitted_variables(arrays, candidates[0])
    return candidates[0], (*omissions, ambiguity) if len(candidates) > 1 else omissions


def _describe_omitted_variables(arrays: NamedArrays, data_name: str) -> tuple[str, ...]:
    """Report the variables that cannot be read and could be the data or the labels."""
    min_size = arrays[data_name].size / 4
    names = [
        name
        for name, values in arrays.items()
        if values is UNREADABLE_VARIABLE or (values.dtype.kind == "c" and values.size > min_size)
    ]
    ambiguity = tr(
        "{name!r} was read. These variables hold complex numbers or MATLAB objects, and were not: {names}.",
        code="variables_unreadable",
        name=data_name,
        names=format_names(names),
    )
    return (ambiguity,) if names else ()


def _is_axis(values: Array) -> bool:
    return values.size == max(values.shape) and is_monotonic(values.ravel())


def is_label_name(name: str) -> bool:
    """Return whether `name` is a usual name for labels, such as "y_train" or "classes"."""
    words = re.sub(r" ?\b(train|test)\b ?", "", split_name_words(name))
    return words == "y" or any(pattern.fullmatch(words) for pattern in LABEL_NAME_PATTERNS[:2])


def _is_explicit_label(name: str) -> bool:
    return is_label_name(name) and split_name_words(name) != "y"
