"""The same samples at each stage of the transform."""

from collections.abc import Iterator, Sequence

import numpy as np

from klgui.model.steps.blocks import StepBlock, StepPlot, StepText
from klgui.model.steps.fit_trace import FitTrace, list_symbols
from klgui.model.steps.matrices import TOO_LARGE_TEXT
from klgui.runtime.arrays import Array, FloatArray, IntArray
from klgui.runtime.messages import fill_template, tr

_ORIGINAL_TITLE, _WHITENED_TITLE = tr("Original features"), tr("After whitening")
_ROTATED_TITLE = tr("After the final rotation")
IN_SAMPLE_TEXT = StepText(
    tr("These are the training samples of this model, on which even noise separates. Evaluation has held-out results.")
)


def create_plot(
    trace: FitTrace, title: str, formula: str, points: Array, names: Sequence[str], **directions: FloatArray
) -> StepPlot:
    """Plot `trace.displayed_samples`. Arrows are omitted if `points` has one column."""
    target, indices = trace.model.data.class_target, trace.displayed_samples
    directions = directions if len(names) > 1 else {}
    return StepPlot(title, formula, points, names, indices, target.codes[indices], target.names, directions)


def _select_plane(axes: FloatArray) -> IntArray:
    """Return the two coordinates in which the first two `axes` are largest, in ascending order."""
    return np.sort(np.argsort(-(axes[:, :2] ** 2).sum(axis=1), kind="stable")[:2])


def _get_directions(symbol: str, axes: FloatArray, plane: IntArray) -> dict[str, FloatArray]:
    units = axes[:, :2] / np.linalg.norm(axes[:, :2], axis=0)
    return dict(zip(list_symbols(symbol, range(units.shape[1])), units[plane].T, strict=True))


def _plot_original(trace: FitTrace, features: Array, formula: str, **axes_by_symbol: FloatArray) -> StepPlot:
    plane = _select_plane(trace.projection.axes)
    directions: dict[str, FloatArray] = {}
    for symbol, axes in axes_by_symbol.items():
        directions |= _get_directions(symbol, axes, plane)
    points = features[:, plane] * trace.projection.inverse_std[plane]
    return create_plot(trace, _ORIGINAL_TITLE, formula, points, trace.get_feature_names(plane), **directions)


def _iter_orthogonal_plots(trace: FitTrace, features: Array) -> Iterator[StepPlot]:
    axes = trace.compute_leading_axes(2)
    scores, names = trace.project_samples(features, axes), list_symbols("KL", range(axes.shape[1]))
    variances = trace.projection.eigenvalues[: len(names)]
    if trace.method.is_supervised:
        variances = trace.whitening.variances @ (trace.whitening.unit_vectors.T @ axes) ** 2
    yield _plot_original(trace, features, tr("x, with the eigenvectors u"), u=axes)
    yield create_plot(trace, _ROTATED_TITLE, tr("y, the coordinates along u1 and u2"), scores, names)
    formula = tr("y / √λ. This transform does not whiten.")
    if trace.method.is_supervised:
        formula = tr("y / √λw. This transform does not whiten.")
    yield create_plot(trace, _WHITENED_TITLE, formula, scores / np.sqrt(variances), names)


def _iter_discriminant_plots(trace: FitTrace, features: Array) -> Iterator[StepPlot]:
    whitening, axes, names = trace.whitening, trace.projection.axes, trace.model.pipeline.axis_names[:2]
    matrix, rotation, whitened_formula = (
        whitening.matrix,
        whitening.rotation[:, :2],
        tr("Bᵀ(x − m), with the eigenvectors v"),
    )
    if trace.method.uses_components:
        principal_axes = trace.principal_components[0]
        yield _plot_original(trace, features, tr("x, with the principal axes p"), p=principal_axes)
        plane: IntArray = np.arange(min(principal_axes.shape[1], 2))
        points, formula = (
            trace.project_samples(features, principal_axes[:, plane]),
            tr("z, with the eigenvectors u of Sw"),
        )
        directions = _get_directions("u", whitening.unit_vectors, plane)
        yield create_plot(trace, tr("After PCA"), formula, points, list_symbols("z", plane), **directions)
        matrix, whitened_formula = principal_axes @ matrix, tr("Bᵀz, with the eigenvectors v")
    else:
        formula = tr("x, with the eigenvectors u of Sw, and W")
        yield _plot_original(trace, features, formula, u=whitening.unit_vectors, w=axes)
    plane = _select_plane(rotation)
    points, directions = trace.project_samples(features, matrix[:, plane]), _get_directions("v", rotation, plane)
    yield create_plot(trace, _WHITENED_TITLE, whitened_formula, points, list_symbols("b", plane), **directions)
    scores = trace.model.scores[trace.displayed_samples, :2]
    if len(names) == 1 and len(plane) == 2:
        # The whitened plane has a direction perpendicular to v1, which completes the rotation.
        first, second = rotation[plane, 0] / np.linalg.norm(rotation[plane, 0])
        scores, names = np.c_[scores, points @ [-second, first]], [*names, tr("discarded")]
    yield create_plot(trace, _ROTATED_TITLE, "y = Wᵀ(x − m)", scores, names)


def iter_geometry_blocks(trace: FitTrace) -> Iterator[StepBlock]:
    """Yield the samples in the original features, after whitening and after the rotation."""
    if not trace.is_solvable:
        yield TOO_LARGE_TEXT
        return
    if trace.feature_count > 2:
        template = tr(
            "Of {count:,} dimensions, each plot shows two that matter most. "
            "The arrows are projected on them, so their angles and lengths are not the true ones."
        )
        yield StepText(fill_template(template, count=trace.feature_count))
    features = trace.model.get_features(trace.displayed_samples, trace.progress)
    yield from (_iter_orthogonal_plots if trace.method.is_orthogonal else _iter_discriminant_plots)(trace, features)
    if trace.model.uses_labels:
        yield IN_SAMPLE_TEXT
