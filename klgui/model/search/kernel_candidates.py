"""The nonlinear candidates, which the search tries after the linear ones."""

from collections.abc import Iterator, Sequence

from klgui.core.selection.interactions import MAX_INTERACTION_CANDIDATES, find_interaction_terms, list_term_features
from klgui.data.kinds import DataKind
from klgui.model.fitting.context import FitContext
from klgui.model.fitting.training_set import TrainingSet
from klgui.model.recipes.recipe import Recipe
from klgui.model.search.signals import is_length_confounded
from klgui.runtime.progress import Progress

_MAX_FEATURE_COUNT = 8000
_MAX_CLASS_COUNT = 125  # leaves 8 centers for each class


def iter_kernel_candidates(
    context: FitContext, requested: Recipe, winners: Sequence[Recipe], training_set: TrainingSet, progress: Progress
) -> Iterator[Recipe]:
    """Yield the kernel transform on the features of each linear winner, and on a table's interacting columns.

    `winners` starts with the winner before the selection of features, which may drop those that act only together.
    """
    feature_count = context.get_feature_set(winners[0], training_set).feature_count
    # A kernel would detect that the statistics of longer signals have less variance.
    if len(training_set.class_codes) > _MAX_CLASS_COUNT or is_length_confounded(context.data, training_set):
        return
    for winner in dict.fromkeys(winners):
        if winner.selection != "none" or feature_count <= _MAX_FEATURE_COUNT:
            yield winner.replace_settings(transform="kernel")
    is_selection_open = not (requested.selection or requested.keep or requested.picked)
    if context.data.kind is DataKind.TABLE and is_selection_open and feature_count <= MAX_INTERACTION_CANDIDATES:
        indices = training_set.sample_indices
        recipe = context.resolve_recipe(winners[0], training_set)
        (selected,) = context.select_features([recipe], [training_set], indices, progress)
        terms = find_interaction_terms(selected.get_values(indices, progress), training_set.y, progress)
        if any(len(term) > 1 for term in terms) and (keep := len(list_term_features(terms))) < feature_count:
            yield winners[0].replace_settings(transform="kernel", selection="interaction", keep=keep)
