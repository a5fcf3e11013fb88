"""Classification metrics of held-out predictions."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from klgui.runtime.arrays import FloatArray, IntArray, get_sorted_unique
from klgui.runtime.messages import tr

_Z_95 = 1.959964


@dataclass(frozen=True, eq=False)
class ClassificationMetrics:
    """Metrics of samples that the predicting model was not fitted on. Codes are indices into `classes`."""

    classes: tuple[str, ...]
    sample_indices: IntArray
    """The samples that were tested."""
    y_true: IntArray
    y_pred: IntArray
    group_ids: IntArray
    """Samples with one value are not independent."""
    unlearnable_codes: IntArray
    """Classes that were never in training when tested. They are errors in `accuracy`, and have no recall."""
    decision_scores: FloatArray | None
    """With two classes: how far each sample lies towards the second."""
    notes: tuple[str, ...]
    """Caveats that are shown with the accuracy."""
    qualifier: str = field(default="", kw_only=True)
    """A short caveat that is shown wherever the accuracy is."""

    @cached_property
    def confusion(self) -> IntArray:
        """Counts, with the true class down and the predicted class across."""
        count = len(self.classes)
        return np.bincount(self.y_true * count + self.y_pred, minlength=count**2).reshape(count, count)

    @cached_property
    def recalls(self) -> FloatArray:
        """NaN for a class that could not be tested."""
        class_sizes = np.bincount(self.y_true, minlength=len(self.classes))
        class_sizes[self.unlearnable_codes] = 0
        correct_counts = np.bincount(self.y_true[self.y_true == self.y_pred], minlength=len(self.classes))
        return np.asarray(
            np.divide(correct_counts, class_sizes, out=np.full(len(class_sizes), np.nan), where=class_sizes > 0)
        )

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.y_true == self.y_pred))

    @property
    def balanced_accuracy(self) -> float:
        return float(np.nanmean(self.recalls))

    @property
    def chance(self) -> float:
        """The balanced accuracy of any rule that ignores the samples."""
        return 1 / int(np.isfinite(self.recalls).sum())

    @cached_property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% score interval for the balanced accuracy.

        Notes
        -----
        The effective sample size is n = c² / Σ(1 / nᵢ), for c classes with nᵢ independent groups each. It is
        fractional, which `scipy.stats.binomtest` does not accept.

        References
        ----------
        E. B. Wilson, "Probable inference, the law of succession, and statistical inference", JASA, 1927.
        """
        count, accuracy = len(self.classes), self.balanced_accuracy
        group_counts = np.bincount(get_sorted_unique(self.group_ids * count + self.y_true) % count, minlength=count)
        group_counts = group_counts[np.isfinite(self.recalls)]
        size = len(group_counts) ** 2 / float((1 / group_counts).sum()) / self._variance_factor
        weight = _Z_95**2 / size
        center = accuracy + weight / 2
        half_width = float(_Z_95 * np.sqrt(accuracy * (1 - accuracy) / size + weight / (4 * size)))
        return max(0.0, (center - half_width) / (1 + weight)), min(1.0, (center + half_width) / (1 + weight))

    @property
    def _variance_factor(self) -> float:
        """The variance of the accuracy, relative to that of independent trials."""
        return 1.0

    @cached_property
    def roc(self) -> tuple[FloatArray, FloatArray, float] | None:
        """False and true positive rates for the second of two classes, and the area under them."""
        present = get_sorted_unique(self.y_true)
        if self.decision_scores is None or len(present) != 2 or len(self.unlearnable_codes):
            return None
        _, ranks = np.unique(-self.decision_scores, return_inverse=True)
        counts = (np.append(0, np.bincount(ranks, self.y_true == code).cumsum()) for code in present)
        false_rate, true_rate = (cumulative / cumulative[-1] for cumulative in counts)
        return false_rate, true_rate, float(np.trapezoid(true_rate, false_rate))

    @property
    def headline(self) -> str:
        accuracy, chance = format_percent(self.balanced_accuracy), format_percent(self.chance)
        text = tr("{accuracy} (chance {chance})", accuracy=accuracy, chance=chance)
        return f"{text}, {self.qualifier}" if self.qualifier else text


def format_percent(fraction: float) -> str:
    """Format a fraction as a percentage with one decimal. Only 1 is shown as 100.0%."""
    return f"{min(fraction, 0.999) if fraction < 1 - 1e-12 else 1:.1%}"


def compute_decision_scores(scores: FloatArray, class_means: FloatArray) -> FloatArray:
    """Return each sample's coordinate on the line through two class means: −½ at the first, ½ at the second."""
    difference = class_means[1] - class_means[0]
    return np.asarray((scores - class_means.mean(axis=0)) @ difference / max(difference @ difference, 1e-300))
