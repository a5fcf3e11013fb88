"""The migration from format version 1, which stored the class and field names of release 0.2, to version 2.

It maps JSON to JSON and imports nothing else of the program, so no later change in the code affects it.
"""

from typing import Any

from klgui.model.storage.version_1_options import pin_load_options

_RECORDS: dict[str, tuple[str, dict[str, str]]] = {
    "Analysis": (
        "analysis",
        {"request": "requested_recipe", "predictor": "pipeline", "choice": "search_result", "view": "view_state"},
    ),
    "Recipe": ("recipe", {}),
    "NamedEdits": ("named-edits", {}),
    "Predictor": ("pipeline", {"layout": "schema"}),
    "Layout": (
        "input-schema",
        {
            "nominal": "categorical_columns",
            "white": "full_scale",
            "reading": "parse_info",
            "lengths": "signal_length_range",
        },
    ),
    "Preparation": ("preparation", {}),
    "LoadOptions": ("load-options", {}),
    "Reading": (
        "parse-info",
        {
            "sheets": "sheet_names",
            "variables": "variable_names",
            "vectors": "vector_names",
            "label_vector": "label_variable",
            "first_rows": "preview_rows",
        },
    ),
    "Extractor": (
        "extractor",
        {"plan": "feature_set", "columns": "feature_indices", "floors": "log_floors", "fills": "fill_values"},
    ),
    "StatisticsPlan": ("statistics-features", {"bank": "definition"}),
    "ImageBank": ("image-statistics", {"channels": "channel_names"}),
    "Projection": ("linear-projection", {"numbers": "axis_numbers", "gain": "inverse_std"}),
    "Classifier": (
        "classifier",
        {
            "means": "class_means",
            "threshold": "threshold_name",
            "order": "minkowski_order",
            "by_angle": "is_angular",
            "neighbours": "neighbour_count",
            "points": "training_scores",
            "point_codes": "training_codes",
            "votes": "vote_weights",
            "functions": "discriminant_weights",
        },
    ),
    "Novelty": ("novelty-model", {"limits": "control_limits", "alarm": "distance_threshold"}),
    "Subspace": ("principal-subspace", {"gain": "inverse_std"}),
    "Choice": ("search-result", {}),
    "Trial": ("search-trial", {}),
    "DataReference": ("data-reference", {"home": "saved_directory"}),
    "RawPlan": ("raw-features", {"channels": "channel_count"}),
    "SignalBank": ("signal-statistics", {"channels": "channel_names", "extent": "pool_config_index"}),
    "FourierPlan": ("fourier-features", {"channels": "channel_count"}),
    "CoefficientPlan": ("coefficient-features", {"reference": "offset_sample"}),
    "PacketTree": ("packet-tree", {"channels": "channel_count"}),
}
"""For each class of version 1: the record's kind, and the keys that changed."""

_DEFAULT_FUZZIFIER = 2.0
_TABS = ("projection", "evaluation", "features", "outliers", "samples", "search", "projection")
"""By index. The last was the tab of new data, and version 1 did not save that data."""
_SIDE_TABS = ("sample", "reconstruction", "node")
_EARLIER_PREPARATION = "earlier preparation"


def migrate_from_version_1(analysis: dict[str, Any]) -> dict[str, Any]:
    """Return the version 2 record of a version 1 analysis."""
    record: dict[str, Any] = _rename_records(analysis)
    model = {key: record.pop(key) for key in ("pipeline", "novelty", "search_result")}
    record["models"] = {}
    pin_load_options(record["data"], model["pipeline"])
    if pipeline := model["pipeline"]:
        predictor = {
            "classifier": pipeline.pop("classifier"),
            "class_names": pipeline.pop("classes"),
            "fuzzifier": pipeline["recipe"]["fuzzifier"] or _DEFAULT_FUZZIFIER,
        }
        pipeline["predictor"] = predictor["classifier"] and _create_record("class-predictor", predictor)
        record["models"]["classification"] = _create_record("model", model)
    record["view_state"] = _migrate_view_state(record["view_state"])
    return record


def _create_record(kind: str, members: dict[str, Any]) -> dict[str, Any]:
    return {"$kind": kind, "$revision": 1, **members}


def _rename_records(value: Any) -> Any:
    if isinstance(value, list):
        return [_rename_records(item) for item in value]
    if not isinstance(value, dict) or "$type" not in value:
        return value
    kind, new_keys = _RECORDS[value["$type"]]
    members = {new_keys.get(key) or key: _rename_records(item) for key, item in value.items() if key != "$type"}
    if kind == "preparation" and (members["baseline"] is not None or members["smoothing"] or members["derivative"]):
        members["filters_use_axis"] = False
    if kind == "input-schema" and not members["preparation"]["size"]:
        members["source_spacing"] = members["spacing"]
    return _create_record(kind, members)


def _migrate_view_state(state: dict[str, Any]) -> dict[str, Any]:
    """Replace tab indices and Qt class names by stable keys, and a remark on pinned results by a flag."""
    pins = [
        pin
        | {
            "remarks": pin["remarks"].removeprefix(_EARLIER_PREPARATION).removeprefix(", "),
            "has_earlier_preparation": pin["remarks"].startswith(_EARLIER_PREPARATION),
        }
        for pin in state.get("pins", ())
    ]
    return {key: state[key] for key in ("current", "tuned", "reference") if key in state} | {
        "tab": _TABS[state.get("tab", 0)],
        "side_tab": _SIDE_TABS[state.get("side tab", 0)],
        "views": {"projection": state.get("ProjectionView", {}), "sample": state.get("SampleView", {})},
        "pins": pins,
    }
