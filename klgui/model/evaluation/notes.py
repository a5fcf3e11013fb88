"""The notes and qualifiers that state the limits of a held-out accuracy."""

from collections.abc import Iterator

import numpy as np

from klgui.data.dataset import Dataset
from klgui.model.fitting.context import FitContext
from klgui.model.fitting.splitting import FoldAssignment
from klgui.model.recipes.recipe import Recipe
from klgui.runtime.arrays import IntArray, get_sorted_unique
from klgui.runtime.messages import format_quoted_names, join_messages, tr, tr_plural
from klgui.runtime.progress import Progress

_MANUAL_PICK_LABELS = {
    (True, False, False): tr("hand-picked nodes"),
    (False, True, False): tr("hand-picked features"),
    (False, False, True): tr("hand-picked axes"),
    (True, True, False): tr("hand-picked nodes and features"),
    (True, False, True): tr("hand-picked nodes and axes"),
    (False, True, True): tr("hand-picked features and axes"),
    (True, True, True): tr("hand-picked nodes, features and axes"),
}


def format_class_names(data: Dataset, codes: IntArray) -> str:
    """Join the quoted names of the classes with these codes. A numeric response counts as one class."""
    if data.targets is not None:
        return format_quoted_names([data.target_name][: len(codes)])
    return format_quoted_names([data.class_target.names[code] for code in codes])


def describe_duplicates(context: FitContext, progress: Progress) -> Iterator[str]:
    """Yield a note on the exact copies that were kept in one fold."""
    indices = context.training_set.sample_indices
    distinct_count = len(get_sorted_unique(context.get_copy_ids(progress)[indices]))
    if count := len(indices) - distinct_count:
        yield tr(
            "Exact copies of other samples ({count:,} of {total:,}) share their fold, "
            "so the accuracy is for values that training has not seen.",
            code="copies_share_fold",
            count=count,
            total=len(indices),
        )


def describe_absent_classes(context: FitContext, y_true: IntArray) -> Iterator[str]:
    """Yield a note on the training classes that the test set lacks."""
    if names := format_class_names(context.data, np.setdiff1d(context.training_set.class_codes, y_true)):
        yield tr("{names}: not in the test set, so not in the accuracy.", code="classes_not_tested", names=names)


def describe_unlearnable_classes(names: str) -> Iterator[str]:
    """Yield a note on the classes that were absent from training when tested, unless `names` is empty."""
    if names:
        yield tr(
            "{names}: no sample to learn from when tested, so left out of the balanced accuracy.",
            code="unlearnable_classes",
            names=names,
        )


def describe_propagation(recipe: Recipe, pool_size: int) -> Iterator[str]:
    """Yield a note on the `pool_size` unlabeled samples, if the chosen `recipe` learns from them."""
    if recipe.propagate:
        yield tr_plural(
            "The model also learned from {count:,} unlabelled sample. Only your own labels count in the accuracy.",
            "The model also learned from {count:,} unlabelled samples. Only your own labels count in the accuracy.",
            pool_size,
            code="labels_propagated",
        )


def describe_limits(
    data: Dataset, recipe: Recipe, assignment: FoldAssignment | None, fold_count: int, unlearnable_codes: IntArray
) -> tuple[str, list[str]]:
    """Return the qualifier of an accuracy, and its notes. `assignment` is None for the accuracy on a test set."""
    qualifiers, notes = [], list(describe_unlearnable_classes(format_class_names(data, unlearnable_codes)))
    if len(unlearnable_codes):
        qualifiers.append(tr_plural("{count} class untested", "{count} classes untested", len(unlearnable_codes)))
    if assignment and (len(assignment.single_source_codes) or assignment.groups.detected.single_source_classes):
        qualifiers.append(tr("within one source"))
    if assignment:
        notes += _describe_folds(data, assignment, fold_count)
    has_picks = bool(recipe.basis or recipe.nodes_off), bool(recipe.picked), bool(recipe.picked_axes)
    if picks := _MANUAL_PICK_LABELS.get(has_picks):
        qualifiers.append(picks)
        notes.append(
            tr(
                "The accuracy may be optimistically biased by choices made with all the data in view: {picks}.",
                code="manual_picks",
                picks=picks,
            )
        )
    return join_messages(", ", qualifiers), notes


def _describe_folds(data: Dataset, assignment: FoldAssignment, requested_count: int) -> Iterator[str]:
    if names := format_class_names(data, assignment.single_source_codes):
        yield tr(
            "{names}: one source each, cut into blocks that do not overlap. "
            "The accuracy holds within that source, and may not hold for another.",
            code="single_source_classes",
            names=names,
        )
    elif data.source_extents is not None:
        yield tr(
            "Pieces of one image or recording are held out together, so none shares a source with training.",
            code="pieces_share_fold",
        )
    detected_codes = np.setdiff1d(assignment.groups.detected.single_source_classes, assignment.single_source_codes)
    if names := format_class_names(data, detected_codes.astype(np.intp)):
        yield tr(
            "{names}: the samples seem to come from one source each. "
            "The accuracy holds within that source, and may not hold for another.",
            code="single_source_detected",
            names=names,
        )
    if (count := len(assignment.folds)) < requested_count:
        if data.targets is None:
            yield tr(
                "{count} folds, since no class has more independent groups or samples.", code="fewer_folds", count=count
            )
        else:
            yield tr("{count} folds, since there are no more independent groups.", code="fewer_folds", count=count)
