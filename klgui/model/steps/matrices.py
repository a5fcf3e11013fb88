"""The steps from the samples to W."""

from collections.abc import Iterator

import numpy as np

from klgui.core.transforms.kernel import LOCAL_WEIGHT, LOCAL_WIDTH_RATIO, compute_kernel
from klgui.core.transforms.kl import ScatterMatrices
from klgui.model.steps.blocks import StepBlock, StepMatrix, StepText, format_step_value
from klgui.model.steps.fit_trace import FitTrace, expand_matrix, list_symbols, select_displayed
from klgui.runtime.arrays import FloatArray
from klgui.runtime.messages import fill_template, tr

TOO_LARGE_TEXT = StepText(
    tr("There are too many samples and features to list all eigenvectors. Keep fewer features to see them.")
)
_MAX_COVARIANCE_COUNT = 4
_MAX_EIGENVECTOR_COUNT = 100
_WITHIN_TITLE, _WITHIN_FORMULA = tr("Within-class scatter"), "Sw = Σ Pᵢ Σᵢ"
_BETWEEN_TITLE, _BETWEEN_FORMULA = tr("Between-class scatter"), "Sb = Σ Pᵢ (mᵢ − m)(mᵢ − m)ᵀ"
_GENERATING_TITLE = tr("Generating matrix")


def _iter_subset_note(trace: FitTrace) -> Iterator[StepBlock]:
    if (count := len(trace.displayed_columns)) < trace.feature_count:
        template = tr("The matrices show {count:,} evenly spaced features of the {total:,}. The fit uses all.")
        yield StepText(fill_template(template, count=count, total=trace.feature_count))


def _create_feature_matrix(trace: FitTrace, title: str, formula: str, matrix: FloatArray) -> StepMatrix:
    return StepMatrix(title, formula, trace.standardize_matrix(matrix), trace.feature_names, trace.feature_names)


def _create_axes_matrix(trace: FitTrace, title: str, formula: str, axes: FloatArray, symbol: str) -> StepMatrix:
    columns = select_displayed(axes.shape[1])
    values = axes[np.ix_(trace.displayed_columns, columns)]
    return StepMatrix(title, formula, values, trace.feature_names, list_symbols(symbol, columns))


def _create_covariance_matrix(trace: FitTrace, title: str) -> StepMatrix:
    matrix = expand_matrix(trace.select_columns(trace.scatter).covariance, len(trace.displayed_columns))
    return _create_feature_matrix(trace, title, "C = Σ (x − m)(x − m)ᵀ / (N − 1)", matrix)


def _create_eigenvalue_table(eigenvalues: FloatArray, formula: str) -> StepMatrix:
    indices = select_displayed(len(eigenvalues))
    values = np.c_[eigenvalues, np.cumsum(eigenvalues) / eigenvalues.sum()][indices]
    formula = f"{formula},   α = (λ1 + … + λd) / Σλ"
    return StepMatrix(tr("Eigenvalues"), formula, values, list_symbols("d = ", indices), ["λ", "α"])


def iter_sample_blocks(trace: FitTrace) -> Iterator[StepBlock]:
    """Yield the features that enter the transform, their scales and the priors."""
    model, indices, training_set = trace.model, trace.displayed_samples, trace.model.training_set
    if len(indices) < len(training_set.sample_indices):
        template = tr("The table shows {count:,} evenly spaced samples of the {total:,}. The fit uses all.")
        yield StepText(fill_template(template, count=len(indices), total=len(training_set.sample_indices)))
    yield from _iter_subset_note(trace)
    features = model.get_features(indices, trace.progress)[:, trace.displayed_columns].astype(float)
    yield StepMatrix(tr("Features"), "x", features, trace.get_sample_names(indices), trace.feature_names)
    if model.has_classes:
        labels = trace.class_scatter.labels
        values, formula = np.c_[labels.class_counts, labels.priors], "1 / c" if labels.has_equal_priors else "nᵢ / N"
        yield StepMatrix(tr("Class priors"), f"Pᵢ = {formula}", values, model.pipeline.class_names, ["n", "P"])
    if trace.recipe.standardize:
        formula = tr("From here on, x stands for x / s, where s is the feature's standard deviation.")
        yield StepMatrix(
            tr("Standardisation"), formula, trace.displayed_scales[:, None], trace.feature_names, ["1 / s"]
        )


def iter_scatter_blocks(trace: FitTrace) -> Iterator[StepBlock]:
    """Yield the means and the scatter matrices, and the generating matrix if it needs no further step."""
    names, order, transform = trace.feature_names, len(trace.displayed_columns), trace.recipe.transform
    yield from _iter_subset_note(trace)
    if trace.model.has_classes:
        scatter, class_names = trace.class_scatter, trace.model.pipeline.class_names
        means = np.vstack([scatter.moments.class_means, scatter.moments.prior_weighted_mean]) * trace.displayed_scales
        means[np.abs(means) < 1e-13 * np.abs(means).max(axis=0)] = 0  # rounding error
        yield StepMatrix(tr("Class means"), "mᵢ = Σ x / nᵢ,   m = Σ Pᵢ mᵢ", means, [*class_names, "m"], names)
        for code, name in enumerate(class_names if len(class_names) <= _MAX_COVARIANCE_COUNT else ()):
            covariance = ScatterMatrices(
                scatter.x[scatter.labels.codes == code], None, False, trace.progress
            ).covariance
            title, formula = tr("Covariance of class {name}", name=name), "Σᵢ = Σ (x − mᵢ)(x − mᵢ)ᵀ / (nᵢ − 1)"
            yield _create_feature_matrix(trace, title, formula, expand_matrix(covariance, order))
        within, between = expand_matrix(scatter.within_scatter, order), scatter.between_factor
        yield _create_feature_matrix(trace, _WITHIN_TITLE, _WITHIN_FORMULA, within)
        yield _create_feature_matrix(trace, _BETWEEN_TITLE, _BETWEEN_FORMULA, between.T @ between)
        if transform == "within-class":
            formula = "Sw + r I" if trace.recipe.shrinkage else "Sw"
            matrix = trace.standardize_matrix(within) + trace.scatter.compute_ridge(trace.recipe.shrinkage) * np.eye(
                order
            )
            yield StepMatrix(_GENERATING_TITLE, formula, matrix, names, names)
    if transform == "covariance":
        mean = trace.projection.mean[None, trace.displayed_columns] * trace.displayed_scales
        yield StepMatrix(tr("Mean"), "m = Σ x / N", mean, ["m"], names)
        yield _create_covariance_matrix(trace, _GENERATING_TITLE)
    elif transform == "autocorrelation":
        autocorrelation = expand_matrix(trace.select_columns(trace.scatter).autocorrelation, order)
        yield _create_feature_matrix(trace, _GENERATING_TITLE, "R = Σ x xᵀ / N", autocorrelation)


def iter_pca_blocks(trace: FitTrace) -> Iterator[StepBlock]:
    """Yield the first stage of EFM, and the scatter matrices after it."""
    axes, reduced = trace.principal_components
    template = tr("EFM first keeps {count:,} principal components, z = Pᵀ(x − m). The next steps work on z.")
    yield StepText(fill_template(template, count=axes.shape[1]))
    yield from _iter_subset_note(trace)
    yield _create_covariance_matrix(trace, tr("Covariance matrix"))
    yield _create_eigenvalue_table(trace.scatter.covariance.eigenvalues, "C p = λ p")
    yield _create_axes_matrix(trace, tr("Principal axes"), "P = (p1, p2, …)", axes, "p")
    columns = select_displayed(axes.shape[1])
    scatter, names = ScatterMatrices(reduced.x[:, columns], reduced.labels, False), list_symbols("z", columns)
    yield StepMatrix(_WITHIN_TITLE, "PᵀSw P", expand_matrix(scatter.within_scatter, len(columns)), names, names)
    yield StepMatrix(_BETWEEN_TITLE, "PᵀSb P", scatter.between_factor.T @ scatter.between_factor, names, names)


def _iter_ridge_note(trace: FitTrace) -> Iterator[StepBlock]:
    if shrinkage := trace.recipe.shrinkage:
        ridge = format_step_value(trace.discriminant_scatter.compute_ridge(shrinkage))
        template = tr(
            "The shrinkage γ = {shrinkage:g} replaces Sw by Sw + r I, with r = γ tr(Sw) / min(N, D) = {ridge}."
        )
        yield StepText(fill_template(template, shrinkage=shrinkage, ridge=ridge))


def iter_whitening_blocks(trace: FitTrace) -> Iterator[StepBlock]:
    """Yield the eigenpairs of Sw, the whitening matrix B, and the generating matrix BᵀSb B."""
    yield from _iter_ridge_note(trace)
    if not trace.is_solvable:
        yield TOO_LARGE_TEXT
        return
    whitening = trace.whitening
    rows, columns = map(select_displayed, whitening.matrix.shape)
    row_names = list_symbols("z", rows) if trace.method.uses_components else trace.feature_names
    vector_names, whitened_names, grid = list_symbols("u", columns), list_symbols("b", columns), np.ix_(rows, columns)
    yield from _iter_subset_note(trace)
    yield StepMatrix(tr("Eigenvalues of Sw"), "Sw u = λ u", whitening.variances[columns, None], vector_names, ["λ"])
    yield StepMatrix(tr("Eigenvectors of Sw"), "U = (u1, u2, …)", whitening.unit_vectors[grid], row_names, vector_names)
    formula = "B = U Λ^(−½),   BᵀSw B = I"
    yield StepMatrix(tr("Whitening matrix"), formula, whitening.matrix[grid], row_names, whitened_names)
    between = whitening.between_factor @ whitening.matrix[:, columns]
    yield StepMatrix(_GENERATING_TITLE, "BᵀSb B", between.T @ between, whitened_names, whitened_names)


def _iter_eigenvector_blocks(trace: FitTrace) -> Iterator[StepBlock]:
    if not trace.is_solvable:
        yield TOO_LARGE_TEXT
    elif trace.method.is_orthogonal:
        axes = trace.compute_leading_axes(_MAX_EIGENVECTOR_COUNT)
        if trace.method.is_supervised:
            whitening = trace.whitening
            variances = whitening.variances @ (whitening.unit_vectors.T @ axes) ** 2
            between = ((whitening.between_factor @ axes) ** 2).sum(axis=0)
            values, names = np.c_[variances, between, between / variances], list_symbols("u", range(len(between)))
            yield StepMatrix(tr("Eigenvalues of Sw"), "Sw u = λw u", values, names, ["λw", "uᵀSb u", "uᵀSb u / λw"])
        yield _create_axes_matrix(trace, tr("Leading eigenvectors"), "U = (u1, u2, …)", axes, "u")
    else:
        rotation = trace.whitening.rotation
        rows, names = select_displayed(len(rotation)), [f"v{number}" for number in trace.projection.axis_numbers]
        yield StepMatrix(tr("Eigenvectors kept"), "V = (v1, …)", rotation[rows], list_symbols("b", rows), names)


def iter_axis_blocks(trace: FitTrace) -> Iterator[StepBlock]:
    """Yield the eigenvalues, the eigenvectors, W and the projected samples."""
    model, indices = trace.model, trace.displayed_samples
    eigen_formula, axes_formula, score_formula = {
        "covariance": ("C u = λ u", "W = (u1, …, ud)", "y = Wᵀ(x − m)"),
        "autocorrelation": ("R u = λ u", "W = (u1, …, ud)", "y = Wᵀx"),
        "within-class": ("λ = uᵀSb u / λw", "W = (u1, …, ud)", "y = Wᵀ(x − m)"),
        "class-means": ("BᵀSb B v = λ v", "W = B V", "y = Wᵀ(x − m)"),
        "efm": ("BᵀSb B v = λ v", "W = P B V", "y = Wᵀ(x − m)"),
    }[trace.recipe.transform]
    template = tr(
        "The model keeps d = {count:,}, with α = {alpha}. Each axis is signed so that its largest entry is positive."
    )
    yield StepText(fill_template(template, count=model.axes.shape[1], alpha=format_step_value(model.alpha)))
    if trace.recipe.transform == "within-class":
        yield from _iter_ridge_note(trace)
    yield from _iter_subset_note(trace)
    yield _create_eigenvalue_table(model.eigenvalues, eigen_formula)
    yield from _iter_eigenvector_blocks(trace)
    columns = select_displayed(model.axes.shape[1])
    names = [model.pipeline.axis_names[index] for index in columns]
    axes, scores = model.axes[np.ix_(trace.displayed_columns, columns)], model.scores[np.ix_(indices, columns)]
    yield StepMatrix(tr("Transform matrix"), axes_formula, axes, trace.feature_names, names)
    yield StepMatrix(tr("Projected samples"), score_formula, scores, trace.get_sample_names(indices), names)


def iter_kernel_blocks(trace: FitTrace) -> Iterator[StepBlock]:
    """Yield the kernel values, the eigenvalues, the dual weights and the projected samples of a kernel transform."""
    model, kernel, indices = trace.model, trace.projection.kernel, trace.displayed_samples
    assert kernel is not None
    template = tr(
        "Each feature is clipped softly at 3 standard deviations. The distance r is in units of {bandwidth:g} times "
        "the typical distance between samples. Fisher's discriminant is then solved in the kernel's feature space, "
        "and each axis is a weighted sum of the kernel values at {count:,} training samples, the centres."
    )
    yield StepText(fill_template(template, bandwidth=trace.recipe.bandwidth, count=len(kernel.centers)))
    sample_names, center_names = trace.get_sample_names(indices), list_symbols("c", range(len(kernel.centers)))
    values = compute_kernel(kernel.scaling.scale_features(model.get_features(indices, trace.progress)), kernel.centers)
    formula = f"k = exp(−r² / 2) + {LOCAL_WEIGHT:g} exp(−({LOCAL_WIDTH_RATIO}r)² / 2)"
    yield StepMatrix(tr("Kernel values"), formula, values, sample_names, center_names)
    yield _create_eigenvalue_table(model.eigenvalues, "Sb w = λ Sw w")
    names = model.pipeline.axis_names
    yield StepMatrix(tr("Dual weights"), "w = Σ aⱼ φ(cⱼ)", kernel.dual_weights, center_names, names)
    yield StepMatrix(tr("Offsets"), "b = wᵀm", kernel.offsets[None], ["b"], names)
    yield StepMatrix(tr("Projected samples"), "y = Σ aⱼ k(x, cⱼ) − b", model.scores[indices], sample_names, names)
