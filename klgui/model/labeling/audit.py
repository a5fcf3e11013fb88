"""An unbiased estimate of the accuracy of predicted labels, from a random sample that is labeled blind."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from klgui.data.labels import UNLABELED
from klgui.model.edits import Edits
from klgui.runtime.arrays import IntArray

if TYPE_CHECKING:  # the window imports this module at start-up, and the predictor imports SciPy
    from klgui.model.labeling.predictor import LabelPredictions


@dataclass(frozen=True)
class AuditAccuracy:
    """The agreement of predictions with blind labels."""

    correct_count: int
    sample_count: int
    interval: tuple[float, float]
    """Wilson's 95% score interval."""

    @property
    def accuracy(self) -> float:
        return self.correct_count / self.sample_count


@dataclass(frozen=True)
class Audit:
    """An immutable random sample, with the labels that the user gave it without seeing a prediction.

    The engine neither trains on these samples nor suggests them, and hides the prediction of each until it is answered.
    """

    seed: int = 0
    sample_indices: tuple[int, ...] = ()
    """In the order drawn."""
    answers: Mapping[int, str] = field(default_factory=dict)
    """The blind label of each answered sample, by sample index."""

    def draw_samples(self, edits: Edits, count: int) -> Audit:
        """Return a copy with up to `count` more samples, drawn uniformly from the unlabeled, included ones."""
        is_eligible = (edits.codes == UNLABELED) & ~edits.excluded
        is_eligible[list(self.sample_indices)] = False
        order = np.random.default_rng(self.seed).permutation(len(is_eligible))
        drawn = order[is_eligible[order]][: max(count, 0)]
        return replace(self, sample_indices=(*self.sample_indices, *drawn.tolist()))

    def list_pending_indices(self, edits: Edits) -> IntArray:
        """List the included samples that still need a blind label, in the order drawn."""
        indices = np.array([index for index in self.sample_indices if index not in self.answers], dtype=np.intp)
        return indices[~edits.excluded[indices]]

    def record_answers(self, indices: Iterable[int], label: str) -> Audit:
        """Return a copy in which the unanswered samples among `indices` have the blind label `label`.

        Call it only from a view that shows no prediction. A first answer is final, since it reveals the prediction.
        """
        answered = set(self.sample_indices).intersection(map(int, indices)) if label else set()
        return replace(self, answers=dict.fromkeys(answered, label) | dict(self.answers))

    def rename_class(self, old_name: str, new_name: str) -> Audit:
        """Return a copy for labels in which a class was renamed, or merged into another."""
        answers = {index: new_name if label == old_name else label for index, label in self.answers.items()}
        return replace(self, answers=answers)

    def estimate_accuracy(self, edits: Edits, predictions: LabelPredictions) -> AuditAccuracy | None:
        """Compare `predictions` with the answers that did not train them. Return None if there is no such answer."""
        from scipy.stats import binomtest  # slow to import

        is_testable = (predictions.codes != UNLABELED) & ~predictions.is_training & ~edits.excluded
        outcomes = [
            edits.classes[predictions.codes[index]] == label
            for index, label in self.answers.items()
            if is_testable[index]
        ]
        if not outcomes:
            return None
        low, high = binomtest(sum(outcomes), len(outcomes)).proportion_ci(method="wilson")
        return AuditAccuracy(sum(outcomes), len(outcomes), (float(low), float(high)))


NO_AUDIT = Audit()
