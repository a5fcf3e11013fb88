"""The table of the recipe's settings. Validation, defaults, cache keys, the command and the window derive from it."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import IntEnum, auto
from functools import cache
from pathlib import Path
from typing import Any

import pywt

from klgui.core.classifiers.decision_rules import (
    CLASSIFIER_METHODS,
    DISTANCE_METRICS,
    MAX_MINKOWSKI_ORDER,
    THRESHOLD_METHODS,
)
from klgui.core.fuzzy import DEFAULT_FUZZIFIER
from klgui.core.method_info import MethodInfo
from klgui.core.regression.methods import REGRESSION_METHODS
from klgui.core.selection.feature_selection import SELECTION_METHODS
from klgui.core.transforms.kl import TRANSFORM_METHODS
from klgui.data.options import BOOLEAN_STRINGS
from klgui.model.features.families import FAMILIES, POOLINGS
from klgui.model.features.pretreated import PRETREATMENTS
from klgui.model.network.download import FILE_MEGABYTES
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr

SECTIONS = (tr("Features"), tr("Selection"), tr("Transform"), tr("Classifier"), tr("Regression"))
ROOT_NAME = "root"
"""Stands for the empty node path in text."""

_PRIORS = {
    "equal": MethodInfo(tr("Equal"), tr("Every class counts the same, however many samples it has.")),
    "sample": MethodInfo(tr("By class size"), tr("Every sample counts the same, so large classes weigh more.")),
}
_KERNEL_WIDTH_TOOLTIP = tr(
    "The Gaussian kernel's width, relative to the typical distance between samples. Wider is more linear."
)
_WAVELETS = {name: MethodInfo(name, "") for name in ["haar", *pywt.wavelist(kind="discrete")]}


class Stage(IntEnum):
    """The stages of a fit, in order. A stage depends on its own settings and on those of earlier stages."""

    FEATURE_SET = auto()
    CLASS_MOMENTS = auto()
    NODE_SCORES = auto()
    RANKING = auto()
    SELECTION = auto()
    EIGENSOLUTION = auto()
    TRUNCATION = auto()
    CLASSIFIER = auto()


@dataclass(frozen=True)
class Setting:
    """The description, valid values and dependencies of one field of `Recipe`."""

    section: str
    title: str
    tooltip: str
    value_type: type
    """str, bool, int, float, tuple for a list picked by hand, or Path for true or a directory."""
    stage: Stage
    """The first stage whose result depends on the setting."""
    default: Any = None
    """Used if neither the user nor the search sets a value. None if it depends on the data or on other settings."""
    choices: Mapping[str, MethodInfo] = field(default_factory=dict)
    _: KW_ONLY
    minimum: float = 0
    maximum: float = math.inf
    parse_item: Callable[[Any], Any] = str
    """Parses one item of a tuple."""
    invalidated_by: tuple[str, ...] = ()
    """The settings whose change makes this one's value meaningless."""

    def parse_value(self, value: Any) -> Any:
        """Convert a value or its text to `value_type`. `parse_setting` turns the exceptions into InputError."""
        if self.value_type is str:
            return {name: name for name in self.choices}[value.strip().lower()]
        if self.value_type is bool:
            return BOOLEAN_STRINGS[str(value).strip().lower()]
        if self.value_type is Path:
            switch = None if isinstance(value, Path) else BOOLEAN_STRINGS.get(str(value).strip().lower() or "false")
            return str(Path(value).expanduser().absolute()) if switch is None else switch or None
        if self.value_type is tuple:
            separators = r"\s*;\s*" if self.parse_item is str else r"[\s,;]+"
            return tuple(map(self.parse_item, re.split(separators, value.strip()) if isinstance(value, str) else value))
        number = float(value)
        is_in_range = self.minimum <= number <= self.maximum and math.isfinite(number)
        if not is_in_range or (self.value_type is int and number % 1):
            raise ValueError
        return self.value_type(number)

    @property
    def expected_values(self) -> str:
        """A description of the valid values."""
        if self.choices is _WAVELETS:
            return tr("one of {names} or another discrete wavelet", names=", ".join(list(self.choices)[:8]))
        if self.choices:
            return tr("one of {names}", names=", ".join(self.choices))
        if self.value_type is float:
            return tr("a number from {minimum:g} to {maximum:g}", minimum=self.minimum, maximum=self.maximum)
        if self.value_type is int and self.maximum == math.inf:
            return tr("a whole number from {minimum:g} up", minimum=self.minimum)
        if self.value_type is int:
            return tr("a whole number from {minimum:g} to {maximum:g}", minimum=self.minimum, maximum=self.maximum)
        if self.value_type is bool:
            return tr("true or false")
        if self.value_type is Path:
            return tr("true, false or the path of a directory")
        return tr("a list; in text, put semicolons between its entries")


def _parse_node_path(value: Any) -> str:
    return "" if value == ROOT_NAME else str(value)


def _parse_axis_number(value: Any) -> int:
    if int(value) < 1 or float(value) % 1:
        raise ValueError
    return int(value)


_FEATURES, _SELECTION, _TRANSFORM, _CLASSIFIER, _REGRESSION = SECTIONS
_FEATURE_SET_SETTINGS = {
    "features": Setting(
        _FEATURES, tr("Measure"), tr("The family of features taken from each sample."),
        str, Stage.FEATURE_SET, "raw", FAMILIES),
    "wavelet": Setting(
        _FEATURES, tr("Wavelet"), tr("The filter pair. Short ones locate edges; long ones separate frequencies."),
        str, Stage.FEATURE_SET, choices=_WAVELETS),
    "levels": Setting(
        _FEATURES, tr("Depth"), tr("How many times the packet tree splits (level K)."),
        int, Stage.FEATURE_SET, maximum=30),
    "pooling": Setting(
        _FEATURES, tr("Pool over"), tr("The regions over which statistics are taken."),
        str, Stage.FEATURE_SET, choices=POOLINGS),
    "invariant": Setting(
        _FEATURES, tr("Invariance"),
        tr("Makes the statistics invariant: to flips and 90° rotations of an image, or to the reversal of a signal."),
        bool, Stage.FEATURE_SET, False),
    "network": Setting(
        _FEATURES, tr("Pretrained network"),
        tr("Adds the embedding of DINOv2 to the statistics of images. True downloads its weights once ({size} MB), "
           "and a directory supplies them.", size=FILE_MEGABYTES),
        Path, Stage.FEATURE_SET, False),
    "pretreatment": Setting(
        _FEATURES, tr("Pretreatment"), tr("The scatter correction and derivative of each spectrum, for a regression."),
        str, Stage.FEATURE_SET, "none", PRETREATMENTS),
}  # fmt: skip
SETTINGS = _FEATURE_SET_SETTINGS | {
    "basis": Setting(
        _FEATURES, tr("Basis"), tr("Nodes split and merged by hand."),
        tuple, Stage.RANKING, (), parse_item=_parse_node_path, invalidated_by=("features", "levels")),
    "nodes_off": Setting(
        _FEATURES, tr("Nodes off"), tr("Nodes switched off by hand."),
        tuple, Stage.RANKING, (), parse_item=_parse_node_path, invalidated_by=tuple(_FEATURE_SET_SETTINGS)),
    "selection": Setting(
        _SELECTION, tr("Method"), tr("How the features for the transform are selected."),
        str, Stage.SELECTION, "none", SELECTION_METHODS),
    "keep": Setting(
        _SELECTION, tr("Keep"), tr("How many features go on to the transform."), int, Stage.SELECTION, 1, minimum=1),
    "picked": Setting(
        _SELECTION, tr("Ticked"), tr("Features ticked by hand."),
        tuple, Stage.SELECTION, (), invalidated_by=(*_FEATURE_SET_SETTINGS, "basis", "nodes_off", "selection", "keep")),
    "fuzzifier": Setting(
        _SELECTION, tr("Fuzzifier"),
        tr("The exponent b of fuzzy c-means, usually 2. Near 1, a sample belongs to the nearest class alone. "
           "Larger values share its membership among the classes."),
        float, Stage.NODE_SCORES, DEFAULT_FUZZIFIER, minimum=1.01, maximum=100),
    "transform": Setting(
        _TRANSFORM, tr("Method"), tr("The generating matrix of the K-L transform."),
        str, Stage.EIGENSOLUTION, "covariance", TRANSFORM_METHODS),
    "standardize": Setting(
        _TRANSFORM, tr("Standardise"), tr("Divides each feature by its standard deviation first (autoscaling)."),
        bool, Stage.EIGENSOLUTION, False),
    "components": Setting(
        _TRANSFORM, tr("Components"), tr("How many principal components EFM keeps before Fisher's step."),
        int, Stage.EIGENSOLUTION, 1, minimum=1),
    "bandwidth": Setting(
        _TRANSFORM, tr("Bandwidth"), _KERNEL_WIDTH_TOOLTIP, float, Stage.EIGENSOLUTION, 2.0, minimum=0.01, maximum=100),
    "shrinkage": Setting(
        _TRANSFORM, tr("Regularisation"),
        tr("The shrinkage γ: a ridge on the within-class scatter, relative to its mean variance. "
           "0 is none. Raise it against overfitting when features outnumber samples."),
        float, Stage.EIGENSOLUTION, 0.0, maximum=1e6),
    "priors": Setting(
        _TRANSFORM, tr("Class priors"), tr("The prior probabilities of the classes."),
        str, Stage.CLASS_MOMENTS, "equal", _PRIORS),
    "dimensions": Setting(
        _TRANSFORM, tr("Axes kept"), tr("The dimension d: how many axes are kept."),
        int, Stage.TRUNCATION, minimum=1, invalidated_by=("alpha", "picked_axes")),
    "alpha": Setting(
        _TRANSFORM, tr("Fraction kept α"), tr("The minimum fraction of the sum of the eigenvalues that the axes keep."),
        float, Stage.TRUNCATION, minimum=1e-6, maximum=1, invalidated_by=("dimensions", "picked_axes")),
    "picked_axes": Setting(
        _TRANSFORM, tr("Picked axes"), tr("Axes picked by hand, from 1."), tuple, Stage.TRUNCATION, (),
        parse_item=_parse_axis_number, invalidated_by=("features", "network", "transform", "dimensions", "alpha")),
    "classifier": Setting(
        _CLASSIFIER, tr("Rule"), tr("How a projected sample gets its class."),
        str, Stage.CLASSIFIER, "nearest-mean", CLASSIFIER_METHODS),
    "distance": Setting(
        _CLASSIFIER, tr("Distance"), tr("The distance metric between projected samples."),
        str, Stage.CLASSIFIER, "euclidean", DISTANCE_METRICS),
    "order": Setting(
        _CLASSIFIER, tr("Order"), tr("The order s of the Minkowski distance."),
        float, Stage.CLASSIFIER, 3.0, minimum=1, maximum=MAX_MINKOWSKI_ORDER),
    "neighbours": Setting(
        _CLASSIFIER, tr("Neighbours"), tr("How many training samples vote (k)."), int, Stage.CLASSIFIER, 1, minimum=1),
    "threshold": Setting(
        _CLASSIFIER, tr("Threshold"), tr("Where the first axis is cut."),
        str, Stage.CLASSIFIER, "midpoint", THRESHOLD_METHODS),
    "propagate": Setting(
        _CLASSIFIER, tr("Use unlabelled"),
        tr("Label propagation: also learn from unlabelled samples, under labels predicted from similar samples."),
        bool, Stage.EIGENSOLUTION, False),
    "regressor": Setting(
        _REGRESSION, tr("Method"), tr("How the numeric target is predicted."),
        str, Stage.EIGENSOLUTION, "pls", REGRESSION_METHODS),
    "kernel_width": Setting(
        _REGRESSION, tr("Kernel width"), _KERNEL_WIDTH_TOOLTIP,
        float, Stage.CLASSIFIER, 2.0, minimum=0.01, maximum=100),
    "penalty": Setting(
        _REGRESSION, tr("Penalty"), tr("The ridge penalty of the kernel regression. Raise it against overfitting."),
        float, Stage.CLASSIFIER, 0.01, minimum=1e-9, maximum=1e6),
}  # fmt: skip


@cache
def list_stage_settings(first: Stage, last: Stage | None = None) -> tuple[str, ...]:
    """List the settings of the stage `first`, or of the stages from `first` to `last` inclusive."""
    return tuple(name for name, setting in SETTINGS.items() if first <= setting.stage <= (last or first))


def parse_setting(name: str, value: Any) -> Any:
    """Validate a setting's value or its text, and return the plain value. "auto" and an empty list give None."""
    if isinstance(value, str) and value.strip().lower() == "auto":
        return None
    try:
        parsed = SETTINGS[name].parse_value(value)
    except ValueError, TypeError, LookupError, AttributeError, OverflowError, RuntimeError:
        message = tr(
            "{name} cannot be {value!r}. It must be {expected}.",
            code="invalid_setting",
            name=name,
            value=value,
            expected=SETTINGS[name].expected_values,
        )
        raise InputError(message) from None
    return None if parsed == () else parsed
