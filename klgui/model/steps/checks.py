"""The steps that score the nodes, the samples and the finished transform."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from klgui.core import fuzzy
from klgui.core.classifiers.decision_rules import THRESHOLD_METHODS
from klgui.core.moments import compute_moments
from klgui.core.selection.criteria import SEPARABILITY_CRITERIA, SINGULAR_SHRINKAGE
from klgui.core.transforms import kl
from klgui.model.steps.basis_search import BasisSearch
from klgui.model.steps.blocks import StepBlock, StepMatrix, StepText, format_step_value
from klgui.model.steps.fit_trace import FitTrace, list_symbols
from klgui.model.steps.geometry import IN_SAMPLE_TEXT, create_plot
from klgui.model.steps.matrices import TOO_LARGE_TEXT
from klgui.runtime.messages import fill_template, tr
from klgui.runtime.parallel import make_slices

_CRITERION_FORMULAS = {
    "J1": "J1 = tr(Sw + Sb)",
    "J2": "J2 = tr(Sw⁻¹Sb)",
    "J3": "J3 = ln(det Sb / det Sw)",
    "J4": "J4 = tr Sb / tr Sw",
    "J5": "J5 = det(Sw + Sb) / det Sw",
}
_LISTED_DIMENSION_COUNT = 10
_CHUNK_VALUES = 2**20


def iter_basis_blocks(trace: FitTrace) -> Iterator[StepBlock]:
    """Yield the best-basis search, and the scores by level that explain its result."""
    model = trace.model
    scores = model.get_selector(trace.progress).score_nodes([model.training_set])[0]
    search = BasisSearch.from_scores(scores, len(model.data.shapes[0]), max(map(len, scores)))
    yield StepText(
        tr(
            "Each node scores F = Σ Pᵢ · (the mean membership of class i's samples in class i). The search takes the "
            "best remaining node, removes its ancestors and descendants, which overlap it, and repeats."
        )
    )
    if trace.recipe.basis:
        yield StepText(tr("This model uses a basis that was chosen by hand, and not the result of this search."))
    yield search
    depths = search.depths
    picked_counts = np.bincount(depths[search.pick_indices], minlength=depths[-1] + 1)
    levels = [search.scores[depths == depth] for depth in range(depths[-1] + 1)]
    values = np.c_[[(len(level), level.mean(), level.max()) for level in levels], picked_counts]
    names = [tr("Level {depth}", depth=depth) for depth in range(len(levels))]
    chance = tr("Chance is about 1 / c = {value:.4g}", value=1 / len(model.pipeline.class_names))
    yield StepMatrix(
        tr("Scores by level"), chance, values, names, [tr("Nodes"), tr("Mean F"), tr("Best F"), tr("Picked")]
    )
    yield StepText(
        tr(
            "The search often ends on the deepest level. A large node mixes a few telling coefficients with many "
            "others, which make the distances to all class means alike and pull F towards chance. So a node's best "
            "child tends to outscore it. A picked leaf then removes all its ancestors, and its siblings can only be "
            "covered at the same depth."
        )
    )


def iter_membership_blocks(trace: FitTrace) -> Iterator[StepBlock]:
    """Yield one sample's distances and memberships, before and after the transform."""
    model, predictor, projection = trace.model, trace.model.pipeline.class_predictor, trace.projection
    indices = np.array([trace.sample_index])
    formula = f"uᵢ = 1 / Σⱼ (dᵢ² / dⱼ²)^(1 / (b − 1)),   b = {predictor.fuzzifier:g}"
    yield StepText(
        tr(
            "Sample {name}, with the nearest class first. A membership is not a probability.",
            name=trace.get_sample_names(indices)[0],
        )
    )
    labels = model.training_set.get_class_labels(trace.recipe.priors)
    means = compute_moments(model.get_features(model.training_set.sample_indices, trace.progress), labels).class_means
    features = model.get_features(indices, trace.progress) * projection.inverse_std
    for title, point, class_means, distance in (
        (tr("Before the transform"), features, means * projection.inverse_std, "d² = ‖x − mᵢ‖²"),
        (tr("After the transform"), model.scores[indices], predictor.classifier.class_means, "d² = ‖y − ȳᵢ‖²"),
    ):
        distances = fuzzy.compute_squared_distances(point, class_means)[0]
        memberships = fuzzy.compute_memberships(point, class_means, predictor.fuzzifier)[0]
        order = np.argsort(distances, kind="stable")
        names = [predictor.class_names[code] for code in order]
        yield StepMatrix(title, formula, np.c_[distances, memberships][order], names, [distance, "u"])


def iter_criterion_blocks(trace: FitTrace) -> Iterator[StepBlock]:
    """Yield the separability criteria before and after the transform."""
    results, columns = trace.model.compute_separability(trace.progress), [tr("Before"), tr("After")]
    titles = {name: _CRITERION_FORMULAS.get(name, entry.title) for name, entry in SEPARABILITY_CRITERIA.items()}
    values = np.array([[result[name] for result in results] for name in titles])
    formula = tr("Before the transform on x, and after it on y")
    yield StepMatrix(tr("Separability criteria"), formula, values, list(titles.values()), columns)
    templates = tr("{name} is undefined before: {reason}."), tr("{name} is undefined after: {reason}.")
    lines = [
        fill_template(template, name=SEPARABILITY_CRITERIA[name].title, reason=reason)
        for template, result in zip(templates, results, strict=True)
        for name, reason in result.reasons.items()
    ]
    lines.append(tr("J2, J3 and J5 use a shrinkage of {value:g} only if Sw is singular.", value=SINGULAR_SHRINKAGE))
    yield StepText("\n".join(lines))
    yield IN_SAMPLE_TEXT


def iter_threshold_blocks(trace: FitTrace) -> Iterator[StepBlock]:
    """Yield the three thresholds of two classes on the first axis, each with its terms."""
    model, scatter = trace.model, trace.scatter
    if trace.method.is_supervised:  # these include the samples with propagated labels
        labels, scores = scatter.labels, trace.projection.project_features(scatter.x, trace.progress)
    else:
        labels, scores = trace.class_scatter.labels, model.scores[model.training_set.sample_indices]
    moments = compute_moments(scores, labels)
    terms = np.c_[labels.class_counts, moments.class_means[:, 0], moments.sums_of_squares[:, 0]]
    yield StepMatrix(tr("Projected classes"), "S = Σ (y − ȳ)²", terms, model.pipeline.class_names, ["n", "ȳ", "S"])
    formulas = {
        "midpoint": "(ȳ₁ + ȳ₂) / 2",
        "weighted": "(n₁ȳ₁ + n₂ȳ₂) / (n₁ + n₂)",
        "spread": "ȳ₁ + (ȳ₂ − ȳ₁) S₁ / (S₁ + S₂)",
    }
    values = np.array([model.thresholds[name] for name in THRESHOLD_METHODS])
    values[np.abs(values) < 1e-12 * np.abs(terms[:, 1]).max()] = 0  # rounding error
    names = [f"{method.title}:  {formulas[name]}" for name, method in THRESHOLD_METHODS.items()]
    axis_names = model.pipeline.axis_names[:1]
    yield StepMatrix(tr("Thresholds"), tr("On the first axis"), values[:, None], names, axis_names)
    plot = create_plot(
        trace, tr("Samples on the first axis"), "y", model.scores[trace.displayed_samples, :1], axis_names
    )
    pairs = zip(THRESHOLD_METHODS.values(), values.tolist(), strict=True)
    yield replace(plot, thresholds={f"{method.title} {format_step_value(value)}": value for method, value in pairs})


def iter_reconstruction_blocks(trace: FitTrace) -> Iterator[StepBlock]:
    """Yield the measured reconstruction error of d axes beside the sum of the discarded eigenvalues."""
    if not trace.is_solvable:
        yield TOO_LARGE_TEXT
        return
    scatter, kept_count = trace.scatter, len(trace.projection.axis_numbers)
    solution = kl.solve_kl_transform("covariance", scatter) if trace.method.is_supervised else trace.solution
    if trace.method.uses_components:
        kept_count = trace.recipe.components
        yield StepText(tr("This is the PCA stage of EFM. Its Fisher stage does not aim to reconstruct the samples."))
    elif trace.method.is_supervised:
        yield StepText(
            tr(
                "The eigenvalues of this transform measure separation, and not reconstruction error. For comparison, "
                "this is the covariance K-L transform of the same features."
            )
        )
    rank, divisor, divisor_text = len(solution.eigenvalues), max(len(scatter.x) - 1, 1), "(N − 1)"
    if trace.recipe.transform == "autocorrelation":
        divisor, divisor_text = len(scatter.x), "N"
    counts = np.union1d(np.arange(min(rank, _LISTED_DIMENSION_COUNT)) + 1, min(kept_count, rank))
    projection = kl.truncate_components(solution, scatter, tuple(range(1, counts[-1] + 1)))[0]
    errors = np.zeros(len(counts))
    for rows in make_slices(len(scatter.x), max(_CHUNK_VALUES // trace.feature_count, 1)):
        scores = projection.project_features(scatter.x[rows], trace.progress)
        for index, count in enumerate(counts):
            rebuilt = replace(projection, axes=projection.axes[:, :count]).reconstruct_features(scores[:, :count])
            errors[index] += (((scatter.x[rows] - rebuilt) * projection.inverse_std) ** 2).sum() / divisor
    errors[errors < 1e-20 * solution.eigenvalues[0]] = 0  # rounding error
    values = np.c_[errors, [solution.eigenvalues[count:].sum() for count in counts]]
    formula = f"Σ ‖x − x′‖² / {divisor_text} = λ(d+1) + … + λ(D)"
    columns = [tr("Measured error"), tr("Discarded eigenvalues")]
    yield StepMatrix(tr("Mean squared error with d axes"), formula, values, list_symbols("d = ", counts - 1), columns)
