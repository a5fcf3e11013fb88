"""The load options under which files are read as release 0.2 read them. Part of the migration from version 1."""

import re
from collections import Counter
from typing import Any

Record = dict[str, Any]

_DATASET_FILE_PATTERN = re.compile(
    r".*\.(csv|tsv|txt|tab|dat|data|asc|dpt|prn|xy|xls[xmb]?|ods|arff|mat|np[yz])", re.IGNORECASE | re.DOTALL
)
_FIRST_BAND_PATTERN = re.compile(
    r"(wl|wn|wave\D*|lambda|nm|band|abs\D*|refl\D*|nir|spec\D*)[ _.]?0*[0-3]", re.IGNORECASE
)
_NUMERIC_CLASS_PATTERN = re.compile(r"[+−-]?[.,]?\d")
_MAX_CERTAIN_CLASS_COUNT = 5
_EDGE_COLUMN_COUNT = 8
_MIN_SERIES_LENGTH = 32


def pin_load_options(reference: Record | None, pipeline: Record | None) -> None:
    """Set the options that the user left to inference, in the renamed records of the data and of its pipeline.

    The schema gets no column roles: its `parse_info` holds them, and new files may lack those columns.
    """
    is_file = bool(reference and _DATASET_FILE_PATTERN.fullmatch(reference["path"]))
    if pipeline is None:  # the kind of data and the roles were not saved
        if reference:
            image_options = {} if is_file else {"join_channels": False, "use_metadata": False}
            reference["options"] |= {"force_classes": True, **image_options}
        return
    schema = pipeline["schema"]
    shared_options = _list_file_options(schema)
    schema["options"] |= shared_options
    if reference:
        options = reference["options"]
        pinned = shared_options | _list_layout_options(schema, is_file) | _list_role_options(schema, options, is_file)
        if _has_numeric_classes(pipeline["classes"]):
            pinned["force_classes"] = True
        options |= {name: value for name, value in pinned.items() if options.get(name) is None}
        for name in pinned.keys() & {"feature_columns", "metadata_columns", "ignored_columns"}:
            options[name] = list(dict.fromkeys(options[name] + pinned[name]))
    if _has_band_numbers(schema):
        for preparation in (schema["preparation"], *([reference["options"]["preparation"]] if reference else [])):
            preparation["filters_use_axis"] = False


def _list_file_options(schema: Record) -> Record:
    """Return the options for image files, MAT files, and directories of one text file for each sample."""
    info = schema["parse_info"]
    if info["variable"]:
        return {"use_metadata": False} if schema["dtype"] == "uint16" else {}
    if schema["kind"] == "images" and not info["columns"]:
        return {"join_channels": False, "use_metadata": False}
    if schema["kind"] != "signals" or info["samples_in"] or not info["header"] or len(info["columns"]) > 256:
        return {}
    return {"use_metadata": False} | ({"join_channels": True} if len(schema["channels"]) > 1 else {})


def _list_layout_options(schema: Record, is_file: bool) -> Record:
    info = schema["parse_info"]
    if not info["samples_in"]:
        return {}
    # More first rows are now taken for headers, which would rename the columns.
    header_options = {"header": False, "skip_rows": info["skip_rows"]} if is_file and info["header"] is False else {}
    return {"kind": schema["kind"], "samples_in": info["samples_in"], **header_options}


def _list_role_options(schema: Record, options: Record, is_file: bool) -> Record:
    """Return the options that name each column's role, except an inferred group: an explicit one would be final."""
    info = schema["parse_info"]
    if not info["roles"] or (info["samples_in"] == "columns" and schema["kind"] == "signals" and not info["variable"]):
        is_unlabeled_array = info["variable"] and not info["label_variable"] and not options["labels"]
        return {"label_column": ""} if is_file and is_unlabeled_array else {}
    names_by_role: dict[str, list[str]] = {}
    for name, role in zip(info["columns"], info["roles"], strict=True):
        names_by_role.setdefault(role, []).append(name)
    features, [label], [name] = (names_by_role.get(role, [""]) for role in ("feature", "label", "name"))
    # With a table of labels, which a directory may hold, `label_column` refers to that table.
    can_pin_label = not options["labels"] and (is_file or bool(label))
    pinned = {
        "feature_columns": _omit_series_interior(features) if can_pin_label or options["labels"] else features,
        "metadata_columns": names_by_role.get("metadata"),
        "ignored_columns": names_by_role.get("ignored"),
        "name_column": name or None,
        "label_column": label if can_pin_label else None,
    }
    return {option: value for option, value in pinned.items() if value is not None}


def _omit_series_interior(names: list[str]) -> list[str]:
    """Omit the inner columns of a long series such as "wl9" to "wl592", which inference makes features anyway."""
    stems = [re.sub(r"[-+\d.,]", "", name) for name in names]
    [(series_stem, length)] = Counter(stems).most_common(1)
    if length < _MIN_SERIES_LENGTH:
        return names
    interior = range(_EDGE_COLUMN_COUNT, len(names) - _EDGE_COLUMN_COUNT)
    return [name for index, name in enumerate(names) if index not in interior or stems[index] != series_stem]


def _has_numeric_classes(class_names: list[str]) -> bool:
    return sum(bool(_NUMERIC_CLASS_PATTERN.match(name)) for name in class_names) > _MAX_CERTAIN_CLASS_COUNT


def _has_band_numbers(schema: Record) -> bool:
    """Return whether the signals' headings count from "wl1" or the like, which gave no axis in release 0.2."""
    info = schema["parse_info"]
    first_name = next(
        (name for name, role in zip(info["columns"], info["roles"], strict=False) if role == "feature"), ""
    )
    return schema["kind"] == "signals" and bool(_FIRST_BAND_PATTERN.fullmatch(first_name))
