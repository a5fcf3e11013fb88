"""The accuracy on the original samples and labels, which the user's exclusions and relabeling cannot inflate.

It comes from an evaluation that both trains and tests on the unedited data. Training on the edited data would leak:
the edits follow predictions, to which each held-out sample's own label contributed.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.labels import UNLABELED
from klgui.model.edits import Edits, split_edits
from klgui.model.evaluation.cross_validation import Evaluation, evaluate_context
from klgui.model.evaluation.metrics import format_percent
from klgui.model.evaluation.regression import RegressionEvaluation, evaluate_regression
from klgui.model.evaluation.regression_metrics import format_quantity
from klgui.model.fitting.context import FitContext
from klgui.runtime.arrays import IntArray
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr
from klgui.runtime.progress import Progress

# (balanced accuracy, chance) by unedited data set. Each `klgui.evaluate` has its own stage cache, so that cannot serve.
_ACCURACY_CACHE: WeakKeyDictionary[Dataset, dict[Hashable, tuple[float, float]]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class EditedContext(FitContext):
    """A context with edits applied, which keeps the data that they apply to."""

    unedited_data: Dataset = field(kw_only=True)
    edits: Edits = field(kw_only=True)

    @classmethod
    def from_edits(cls, context: FitContext, edits: Edits) -> EditedContext:
        """Apply `edits` to the unedited `context`, whose cache the result shares."""
        data = context.data
        return cls(edits.apply_labels(data), edits.excluded, context.cache, unedited_data=data, edits=edits)


def describe_selection_bias(evaluation: Evaluation, fold_count: int, progress: Progress) -> tuple[str, str] | None:
    """Return a qualifier and a note with the unedited accuracy; None if no labeled sample was excluded or relabeled.

    The accuracy of an `evaluation` without such edits is cached, so that later edits need no second evaluation.
    """
    context = evaluation.context
    data, edits = _split_context(context)
    original = _revert_edits(data, edits)
    cache = _ACCURACY_CACHE.setdefault(data, {})
    key = evaluation.requested_recipe, fold_count, _hash_values(original.codes), _hash_values(edits.group_corrections)
    is_labeled = original.codes != UNLABELED
    excluded_count = int((edits.excluded & (is_labeled | (edits.codes != UNLABELED))).sum())
    relabeled_count = _count_relabeled(original.codes[is_labeled], edits.codes[is_labeled])
    if not excluded_count and not relabeled_count:
        if context.included.all() and not edits.excluded.any() and np.array_equal(edits.codes, original.codes):
            cache[key] = evaluation.balanced_accuracy, evaluation.chance
        return None
    warning = tr(
        "Samples were excluded ({excluded_count:,}) or relabelled ({relabeled_count:,}) by hand. "
        "Edits that follow the predictions raise the accuracy even on noise.",
        excluded_count=excluded_count,
        relabeled_count=relabeled_count,
    )
    if key not in cache:
        progress.report_progress(tr("Testing on the original samples and labels"))
        try:
            result = evaluate_context(
                _restore_context(context, data, original),
                evaluation.requested_recipe,
                fold_count,
                progress.make_silent_child(),
            )
        except InputError as error:
            return tr("samples were edited by hand"), tr(
                "{warning} The original samples and labels cannot be evaluated: {reason}",
                code="original_data_not_evaluable",
                warning=warning,
                reason=error.message,
            )
        cache[key] = result.balanced_accuracy, result.chance
    accuracy, chance = map(format_percent, cache[key])
    qualifier = tr("{accuracy} on the original samples and labels", accuracy=accuracy)
    if chance != format_percent(evaluation.chance):
        qualifier = tr("{accuracy} (chance {chance})", accuracy=qualifier, chance=chance)
    return qualifier, tr(
        "{warning} Trained and tested on the original samples and labels, the same recipe gives {accuracy} "
        "(chance {chance}). Report that figure, unless the edits were decided without the predictions.",
        code="selection_bias",
        warning=warning,
        accuracy=accuracy,
        chance=chance,
    )


def describe_exclusion_bias(
    evaluation: RegressionEvaluation, fold_count: int, progress: Progress
) -> tuple[str, str] | None:
    """Return a qualifier and a note with the RMSE of all samples; None if no measured sample was excluded."""
    context, recipe = evaluation.context, evaluation.requested_recipe
    data, edits = _split_context(context)
    if not (count := int((edits.excluded & data.has_response).sum())):
        return None
    progress.report_progress(tr("Testing on the original samples"))
    original = _restore_context(context, data, _revert_edits(data, edits))
    rmse = format_quantity(evaluate_regression(original, recipe, fold_count, progress.make_silent_child()).rmse)
    return tr("RMSE {rmse} on the original samples", rmse=rmse), tr(
        "Samples were excluded by hand ({count:,}). Excluding large residuals lowers the error even on noise. With all "
        "samples, the same recipe gives an RMSE of {rmse}. Report that figure, unless the exclusions were decided "
        "without the predictions.",
        code="selection_bias",
        count=count,
        rmse=rmse,
    )


def _split_context(context: FitContext) -> tuple[Dataset, Edits]:
    return (context.unedited_data, context.edits) if isinstance(context, EditedContext) else split_edits(context.data)


def _restore_context(context: FitContext, data: Dataset, original: Edits) -> FitContext:
    """Return a context of `data` under the `original` edits. It shares the cache of `context` if the samples match."""
    unedited = FitContext(data, cache=context.cache) if isinstance(context, EditedContext) else FitContext(data)
    return EditedContext.from_edits(unedited, original)


def _hash_values(values: IntArray | None) -> int | None:
    return None if values is None else hash(values.astype(np.int64).tobytes())


def _revert_edits(data: Dataset, edits: Edits) -> Edits:
    """Restore every sample and its loaded label. If `data` has under two classes, restore the user's first labels."""
    target, edits = data.class_target, replace(edits, excluded=np.zeros(len(data), dtype=bool))
    is_labeled = target.codes != UNLABELED
    if np.count_nonzero(np.bincount(target.codes[is_labeled])) > 1:
        return replace(edits, classes=target.names, codes=target.codes)
    return replace(edits, codes=edits.first_codes)


def _count_relabeled(old_codes: IntArray, new_codes: IntArray) -> int:
    """Count the changed labels; 0 if whole classes were only renamed."""
    if not (changed_count := int((old_codes != new_codes).sum())):
        return 0
    code_map = np.full(old_codes.max() + 1, UNLABELED)
    code_map[old_codes] = new_codes
    mapped = code_map[np.bincount(old_codes) > 0]
    is_injective = len(set(mapped.tolist()) - {UNLABELED}) == len(mapped)
    return 0 if is_injective and np.array_equal(code_map[old_codes], new_codes) else changed_count
