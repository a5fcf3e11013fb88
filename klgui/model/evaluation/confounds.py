"""Tests whether a property of the acquisition, and not of the specimen, predicts the class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from klgui.data.acquisition import find_plate_positions, has_copy_dates, list_dates
from klgui.model.evaluation.association import AssociationTest, encode_bins, standardize_columns
from klgui.model.evaluation.background import compute_background_features
from klgui.model.evaluation.cross_validation import Evaluation
from klgui.model.evaluation.folds import DEFAULT_FOLD_COUNT
from klgui.model.evaluation.metrics import format_percent
from klgui.model.fitting.context import FitContext
from klgui.runtime.arrays import Array, FloatArray, IntArray, group_indices_by_key
from klgui.runtime.messages import fill_template, tr
from klgui.runtime.parallel import limit_blas_threads
from klgui.runtime.progress import Progress

_SIGNIFICANCE_LEVEL = 0.01
# A gain is the balanced accuracy above chance, as a fraction of 1 − chance.
_MIN_GAIN = 0.2
_MIN_FRACTION_OF_MODEL_GAIN = 1 / 3
_MIN_HEADLINE_MODEL_GAIN = 0.1
_MAX_SAMPLE_COUNT = 600
_MIN_CLASS_SIZE = 5


class ConfoundKind(Enum):
    """A property that can differ between classes because of how their samples were acquired or stored."""

    BACKGROUND = auto()
    FILE_FORMAT = auto()
    BIT_DEPTH = auto()
    IMAGE_SIZE = auto()
    SIGNAL_LENGTH = auto()
    DATE = auto()
    PLATE_POSITION = auto()


# For each kind: the template of its qualifier, and the remedy.
_TEXTS = {
    ConfoundKind.BACKGROUND: (
        tr("background alone gives {accuracy}"),
        tr("The empty corners of the images differ by class. Image all classes together, under the same settings."),
    ),
    ConfoundKind.FILE_FORMAT: (
        tr("file format alone gives {accuracy}"),
        tr("Compression leaves traces. Export all classes from their originals in one format."),
    ),
    ConfoundKind.BIT_DEPTH: (
        tr("bit depth alone gives {accuracy}"),
        tr("Quantisation leaves traces. Export all classes from their originals at one bit depth."),
    ),
    ConfoundKind.IMAGE_SIZE: (
        tr("image size alone gives {accuracy}"),
        tr("Unless the size is that of the specimen, crop all classes to one size at one magnification."),
    ),
    ConfoundKind.SIGNAL_LENGTH: (
        tr("signal length alone gives {accuracy}"),
        tr("Unless the length is that of the event, cut all classes to one length at one sample rate."),
    ),
    ConfoundKind.DATE: (
        tr("date alone gives {accuracy}"),
        tr("Instruments and reagents drift. Measure every class on each day, and group the samples by day."),
    ),
    ConfoundKind.PLATE_POSITION: (
        tr("plate position alone gives {accuracy}"),
        tr("Conditions vary across a plate. Randomise the layout, or test on a plate with another layout."),
    ),
}


@dataclass(frozen=True)
class Confound:
    """A property that predicts the class significantly, and well enough to explain much of the model's accuracy."""

    kind: ConfoundKind
    accuracy: float
    """Its held-out balanced accuracy."""
    p_value: float

    @property
    def qualifier(self) -> str:
        return fill_template(_TEXTS[self.kind][0], accuracy=format_percent(self.accuracy))

    @property
    def remedy(self) -> str:
        return _TEXTS[self.kind][1]

    @property
    def note(self) -> str:
        return tr(
            "Possible confound: {finding} on the same held-out split (permutation test, p = {p_value:.3f}), "
            "so the model may have learned that instead of the classes. {remedy}",
            code=f"confound_{self.kind.name.lower()}",
            finding=self.qualifier,
            p_value=self.p_value,
            remedy=self.remedy,
        )


def exceeds_chance(evaluation: Evaluation) -> bool:
    """Return whether the accuracy is high enough for a confound to qualify it."""
    return evaluation.balanced_accuracy - evaluation.chance >= _MIN_HEADLINE_MODEL_GAIN * (1 - evaluation.chance)


def find_confounds(evaluation: Evaluation, progress: Progress) -> list[Confound]:
    """Test each known property on the folds of `evaluation`, with a bounded subsample of each class."""
    context, tested_codes = evaluation.context, np.flatnonzero(np.isfinite(evaluation.recalls))
    pools = evaluation.folds[0] if evaluation.on_test_set else [evaluation.sample_indices]
    indices, folds = _subsample_folds(context.data.class_target.codes, tested_codes, pools, evaluation.folds)
    group_ids = np.zeros(len(context.data), dtype=np.int64)
    group_ids[evaluation.sample_indices] = evaluation.group_ids
    min_excess = _MIN_FRACTION_OF_MODEL_GAIN * (evaluation.balanced_accuracy - evaluation.chance)
    return _test_properties(context, indices, folds, group_ids, evaluation.chance, min_excess, progress)


def find_class_confounds(context: FitContext, progress: Progress) -> list[Confound]:
    """Like `find_confounds`, on grouped folds of the training samples and without a model."""
    pool, tested_codes = context.training_set.sample_indices, context.training_set.class_codes
    assignment = context.get_splitter(progress).assign_folds(pool, DEFAULT_FOLD_COUNT)
    indices, folds = _subsample_folds(context.data.class_target.codes, tested_codes, [pool], assignment.folds)
    group_ids = np.zeros(len(context.data), dtype=np.int64)
    group_ids[pool] = assignment.group_ids
    return _test_properties(context, indices, folds, group_ids, 1 / len(tested_codes), 0, progress)


@limit_blas_threads()
def _test_properties(
    context: FitContext,
    indices: IntArray,
    folds: list[tuple[IntArray, IntArray]],
    group_ids: IntArray,
    chance: float,
    min_excess: float,
    progress: Progress,
) -> list[Confound]:
    """List the properties whose accuracy exceeds `chance` significantly, and by at least `min_excess`."""
    if chance == 1 or not folds:
        return []
    y = np.unique(context.data.class_target.codes[indices], return_inverse=True)[1]
    min_excess = max(_MIN_GAIN * (1 - chance), min_excess)
    confounds: dict[ConfoundKind, Confound] = {}
    for kind, x in _iter_predictors(context, indices, progress):
        if kind in confounds or not np.ptp(x, axis=0).any():
            continue
        test = AssociationTest(x, y, folds)
        if test.accuracy - chance >= min_excess:
            p_value = test.compute_p_value(group_ids[indices], progress)
            if p_value <= _SIGNIFICANCE_LEVEL:
                confounds[kind] = Confound(kind, test.accuracy, p_value)
    return list(confounds.values())


def _subsample_folds(
    codes: IntArray, tested_codes: IntArray, pools: Sequence[IntArray], all_folds: Sequence[tuple[IntArray, IntArray]]
) -> tuple[IntArray, list[tuple[IntArray, IntArray]]]:
    """Return sample indices of the tested classes from each of `pools`, and the folds as row indices into them."""
    rng = np.random.default_rng(0)
    class_size = max(_MIN_CLASS_SIZE, _MAX_SAMPLE_COUNT // len(tested_codes))
    selections = [
        rng.choice(pool[rows], min(class_size, len(rows)), replace=False)
        for pool in pools
        for rows in group_indices_by_key(codes[pool])
        if codes[pool[rows[0]]] in tested_codes
    ]
    indices = np.sort(np.concatenate(selections))
    folds = [
        (np.flatnonzero(np.isin(indices, train)), np.flatnonzero(np.isin(indices, test))) for train, test in all_folds
    ]
    return indices, [(train, test) for train, test in folds if len(train) and len(test)]


def _iter_predictors(
    context: FitContext, indices: IntArray, progress: Progress
) -> Iterator[tuple[ConfoundKind, FloatArray]]:
    """Yield each available property as a matrix with one row for each of `indices`."""
    data = context.data
    background = context.cache.get_value(
        ("background", hash(indices.tobytes())), lambda: compute_background_features(data, indices, progress)
    )
    if background is not None:
        yield ConfoundKind.BACKGROUND, standardize_columns(background)
    attributes = {name: values[indices].astype(str) for name, values in data.file_attributes.items()}
    for name, kind in (("format", ConfoundKind.FILE_FORMAT), ("dtype", ConfoundKind.BIT_DEPTH)):
        if name in attributes:
            yield kind, encode_bins(attributes[name])
    if data.kind.is_sampled:
        # Resampling leaves traces of the original size. Tiles and windows do not depend on it.
        is_whole = data.parent_offsets is None or data.objects is not None  # an object's own size is a feature
        shapes = data.get_parent().shapes[data.get_parent_indices()[indices]] if is_whole else data.shapes[indices]
        kind = ConfoundKind.IMAGE_SIZE if shapes.shape[1] == 2 else ConfoundKind.SIGNAL_LENGTH
        yield kind, _encode_variables(*shapes.T)
    for dates in list_dates(data, indices):
        yield ConfoundKind.DATE, encode_bins(dates)
    if len(set(attributes.get("date", ()))) > 1 and not has_copy_dates(data):
        yield ConfoundKind.DATE, encode_bins(attributes["date"])
    if positions := find_plate_positions(data, indices):
        yield ConfoundKind.PLATE_POSITION, _encode_variables(*positions)


def _encode_variables(*variables: Array) -> FloatArray:
    return np.hstack([encode_bins(values) for values in variables])
