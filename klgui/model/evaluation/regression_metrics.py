"""Regression metrics of held-out predictions."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from klgui.runtime.arrays import FloatArray, IntArray
from klgui.runtime.messages import tr


@dataclass(frozen=True, eq=False)
class RegressionMetrics:
    """Metrics of samples that the predicting model was not fitted on, in the unit of the target."""

    target_name: str
    sample_indices: IntArray
    """The samples that were tested."""
    y_true: FloatArray
    y_pred: FloatArray
    group_ids: IntArray
    """Samples with one value are not independent."""
    notes: tuple[str, ...]
    """Caveats that are shown with the error."""
    qualifier: str = field(default="", kw_only=True)
    """A short caveat that is shown wherever the error is."""

    @cached_property
    def residuals(self) -> FloatArray:
        """Predicted minus measured, for each of `sample_indices`."""
        return self.y_pred - self.y_true

    @cached_property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean(self.residuals**2)))

    @cached_property
    def bias(self) -> float:
        """The mean of the residuals."""
        return float(self.residuals.mean())

    @cached_property
    def r2(self) -> float:
        """1 − MSE / variance of the measured values. It is NaN if they are all equal, and may be negative."""
        return 1 - self.rmse**2 / float(self.y_true.var()) if np.ptp(self.y_true) else np.nan

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of the RMSE.

        Notes
        -----
        The mean squared error is taken as a scaled χ² variable with ν = 2 MSE² / V degrees of freedom, where V is
        its cluster-robust variance over the groups. ν is at most the number of groups.

        References
        ----------
        F. E. Satterthwaite, "An approximate distribution of estimates of variance components", Biometrics, 1946.
        """
        mse, group_ids = self.rmse**2, np.unique(self.group_ids, return_inverse=True)[1]
        deviations = np.bincount(group_ids, self.residuals**2 - mse) / len(group_ids)
        variance = float(deviations @ deviations)
        degrees = min(2 * mse**2 / variance if variance else np.inf, len(deviations)) / self._variance_factor
        low, high = np.sqrt(mse * degrees / chdtri(degrees, [0.025, 0.975]))
        return float(low), float(high)

    @property
    def _variance_factor(self) -> float:
        """The variance of the mean squared error, relative to that of independent trials."""
        return 1.0

    @property
    def headline(self) -> str:
        text = tr("RMSE {rmse} (R² {r2})", rmse=format_quantity(self.rmse), r2=format_r2(self.r2))
        return f"{text}, {self.qualifier}" if self.qualifier else text


def format_quantity(value: float, digits: int = 3) -> str:
    """Format a value in the unit of the target with `digits` significant digits, or as a whole number if larger."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:#.{digits}g}"


def format_r2(r2: float) -> str:
    """Format R² with three decimals. Only 1 is shown as 1.000."""
    return tr("undefined") if np.isnan(r2) else f"{min(r2, 0.999) if r2 < 1 - 1e-12 else 1:.3f}"
