"""A perceptron with one hidden layer: a non-linear decision rule that is cheap enough for every pixel."""

from dataclasses import dataclass

import numpy as np

from klgui.core.labels import EncodedLabels
from klgui.runtime.arrays import FloatArray

_HIDDEN_UNIT_COUNT, _STEP_COUNT, _BATCH_SIZE = 48, 150, 256
_LEARNING_RATE, _MOMENTUM_DECAY, _VARIANCE_DECAY = 0.02, 0.9, 0.99


@dataclass(frozen=True, eq=False)
class Perceptron:
    """logits = W₂ · max(W₁x + b₁, 0) + b₂. Inputs and outputs have one column for each sample."""

    hidden_weights: FloatArray
    hidden_biases: FloatArray
    output_weights: FloatArray
    output_biases: FloatArray

    def compute_logits(self, x: FloatArray) -> FloatArray:
        """Map (d, n) inputs to (classes, n) logits."""
        hidden = self.hidden_weights @ x
        np.maximum(hidden, -self.hidden_biases, out=hidden)  # max(h + b, 0) = max(h, −b) + b saves a pass
        return np.asarray(
            self.output_weights @ hidden + (self.output_weights @ self.hidden_biases + self.output_biases)
        )


def compute_softmax(logits: FloatArray) -> FloatArray:
    """Convert (classes, n) logits to probabilities."""
    exponentials = np.exp(logits - logits.max(axis=0))
    return np.asarray(exponentials / exponentials.sum(axis=0))


def fit_perceptron(x: FloatArray, labels: EncodedLabels, weight_decay: float) -> Perceptron:
    """Minimize the cross-entropy under the priors of `labels`, plus `weight_decay` / 2 · (‖W₁‖² + ‖W₂‖²).

    Parameters
    ----------
    x : float32 ndarray of shape (n, d)
        Centered, with a mean variance of about 1.
    labels : EncodedLabels
    weight_decay : float

    References
    ----------
    D. P. Kingma and J. Ba, "Adam: a method for stochastic optimization", 2015.
    """
    rng, class_count, unit_count = np.random.default_rng(0), len(labels), _HIDDEN_UNIT_COUNT
    initial_weights = rng.normal(0, x.shape[1] ** -0.5, (unit_count, x.shape[1])).astype(np.float32)
    shapes = (unit_count, 1), (class_count, unit_count), (class_count, 1)
    parameters = [initial_weights, *(np.zeros(shape, np.float32) for shape in shapes)]
    momenta, variances = ([np.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    w1, b1, w2, b2 = parameters
    targets = np.eye(class_count, dtype=np.float32)
    for step, indices in enumerate(rng.choice(len(x), (_STEP_COUNT, _BATCH_SIZE), p=labels.sample_weights), 1):
        batch = x[indices]
        hidden = np.maximum(w1 @ batch.T + b1, 0)
        output_errors = (compute_softmax(w2 @ hidden + b2) - targets[:, labels.codes[indices]]) / _BATCH_SIZE
        hidden_errors = w2.T @ output_errors * (hidden > 0)
        gradients = (
            hidden_errors @ batch + weight_decay * w1,
            hidden_errors.sum(axis=1, keepdims=True),
            output_errors @ hidden.T + weight_decay * w2,
            output_errors.sum(axis=1, keepdims=True),
        )
        bias_correction = (1 - _VARIANCE_DECAY**step) ** 0.5 / (1 - _MOMENTUM_DECAY**step)
        rate = _LEARNING_RATE * (1 - (step - 1) / _STEP_COUNT) * bias_correction
        for parameter, momentum, variance, gradient in zip(parameters, momenta, variances, gradients, strict=True):
            momentum += (1 - _MOMENTUM_DECAY) * (gradient - momentum)
            variance += (1 - _VARIANCE_DECAY) * (gradient * gradient - variance)
            parameter -= rate * momentum / (np.sqrt(variance) + 1e-8)
    return Perceptron(w1, b1, w2, b2)
