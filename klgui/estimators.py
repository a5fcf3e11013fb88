"""scikit-learn estimators. No other module imports this one, so that klgui runs without scikit-learn."""

from dataclasses import replace
from inspect import Parameter, Signature
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from klgui.data.dataset import Dataset
from klgui.data.kinds import DataKind
from klgui.model.model import fit
from klgui.model.recipes.recipe import SETTING_NAMES, Recipe
from klgui.runtime.arrays import Array, FloatArray, IntArray
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
    from sklearn.utils.multiclass import check_classification_targets, type_of_target
    from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    _MESSAGE = tr("klgui.estimators needs scikit-learn. Install it with: {command}", command="pip install scikit-learn")
    raise ImportError(_MESSAGE, name="sklearn") from error

__all__ = ["KLClassifier", "KLTransformer"]

_ATTRIBUTE_NAMES = {"transform": "_transform_setting"}
"""The setting `transform` is stored under another name, since scikit-learn reserves that one for the method."""


class _KLEstimator(BaseEstimator):  # type: ignore[misc]
    """The parameters, input validation and fit that both estimators share."""

    def __init__(self, kind: str = "table", **settings: Any) -> None:
        for name in settings.keys() - set(SETTING_NAMES):
            raise TypeError(f"{type(self).__name__}() got an unexpected keyword argument {name!r}")
        self.kind = kind
        for name in SETTING_NAMES:
            setattr(self, name, settings.get(name))

    # scikit-learn reads the parameter names from the signature.
    __init__.__signature__ = Signature(  # type: ignore[attr-defined]
        [
            Parameter("self", Parameter.POSITIONAL_OR_KEYWORD),
            Parameter("kind", Parameter.POSITIONAL_OR_KEYWORD, default="table"),
            *(Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in SETTING_NAMES),
        ]
    )

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(_ATTRIBUTE_NAMES.get(name, name), value)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return `kind` and every setting of the recipe, by name."""
        return {name: getattr(self, _ATTRIBUTE_NAMES.get(name, name)) for name in ("kind", *SETTING_NAMES)}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = self.kind != DataKind.TABLE
        tags.input_tags.two_d_array = self.kind != DataKind.IMAGES
        return tags

    def _create_dataset(self, x: Any, is_training: bool, **vectors: Any) -> Dataset:
        """Validate `x`. `vectors` are the keyword arguments of `Dataset.from_arrays`."""
        if self.kind == DataKind.TABLE:
            min_count = 2 if is_training else 1
            x = validate_data(self, x, reset=is_training, ensure_all_finite="allow-nan", ensure_min_samples=min_count)
        data = Dataset.from_arrays(x, kind=self.kind, **vectors)
        has_column_names = self.kind == DataKind.TABLE and hasattr(self, "feature_names_in_")
        return replace(data, columns=tuple(self.feature_names_in_)) if has_column_names else data

    def _fit_pipeline(self, x: Any, **vectors: Any) -> None:
        settings = self.get_params()
        del settings["kind"]
        # The model also holds the training data and its caches, which must not be pickled.
        self.pipeline_ = fit(self._create_dataset(x, True, **vectors), Recipe(**settings)).pipeline
        self.recipe_ = self.pipeline_.recipe

    def _compute_scores(self, x: Any) -> FloatArray:
        check_is_fitted(self, "pipeline_")
        return self.pipeline_.transform(self._create_dataset(x, False))


class KLClassifier(ClassifierMixin, _KLEstimator):  # type: ignore[misc]
    """Classify samples by feature extraction, selection and a Karhunen-Loève transform.

    Parameters
    ----------
    kind : {"table", "signals", "images"}
        What one sample of `X` is. See `Dataset.from_arrays` for the shapes.
    **settings
        The settings of `Recipe`. Those that are None are chosen by cross-validation within the training samples.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    recipe_ : Recipe
        The settings in effect.
    pipeline_ : Pipeline
        The fitted steps, with `feature_names`, `axes` and `eigenvalues`.
    """

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit to `X` and the labels `y`. Samples with equal `groups` share a fold of the inner cross-validation."""
        if y is None:
            raise InputError("KLClassifier requires y to be passed, but the target y is None.", code="missing_labels")
        labels = column_or_1d(y, warn=True)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) == 1:
            raise InputError("y holds only one class, and at least two are needed.", code="single_class")
        self._fit_pipeline(X, y=codes, groups=groups)
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> Array:
        """Return the predicted label of each sample."""
        codes = self._predict_codes(self._compute_scores(X))
        return np.asarray(self.classes_[codes])

    def decision_function(self, X: Any) -> FloatArray:
        """Return scores that rank the samples: each class's fuzzy membership, plus 1 for the predicted class.

        The shape is (n_samples, n_classes). For two classes it is (n_samples,), the second's score minus the first's.
        """
        scores = self._compute_scores(X)
        values = self.pipeline_.class_predictor.compute_memberships(scores)
        values[np.arange(len(values)), self._predict_codes(scores)] += 1
        return values[:, 1] - values[:, 0] if len(self.classes_) == 2 else values

    def _predict_codes(self, scores: FloatArray) -> IntArray:
        return self.pipeline_.class_predictor.predict_codes(scores)


class KLTransformer(TransformerMixin, _KLEstimator):  # type: ignore[misc]
    """Project samples on the axes of a Karhunen-Loève transform of their selected features.

    It has the parameters of `KLClassifier`, and its attributes `recipe_` and `pipeline_`. As with scikit-learn's
    discriminant analysis, the coordinates of the samples that trained a supervised fit are optimistically biased.
    """

    def fit(self, X: Any, y: ArrayLike | None = None, groups: ArrayLike | None = None) -> Self:
        """Fit to `X`. `y` holds classes or a continuous response, and without it the transform is PCA."""
        target = {}
        if y is not None:
            y = column_or_1d(y)
            target = {"targets" if type_of_target(y) == "continuous" else "y": y}
        self._fit_pipeline(X, groups=groups, **target)
        return self

    def transform(self, X: Any) -> FloatArray:
        """Return the projected coordinates, of shape (n_samples, n_axes)."""
        return self._compute_scores(X)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the names of the axes, such as "KL1"."""
        check_is_fitted(self, "pipeline_")
        _check_feature_names_in(self, input_features, generate_names=False)
        return np.array(self.pipeline_.axis_names, dtype=object)
