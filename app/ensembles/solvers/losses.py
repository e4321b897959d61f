"""The losses of gradient boosting: base scores and mean values. Their gradients are in `trees/boosting_step.py`."""

from dataclasses import dataclass

import numpy as np

from ...arrays import FloatArray
from ..core.data import TrainingData
from ..models.tree_ensemble import Link
from ..models.voting import ConstantModel
from ..trees.boosting_step import HUBER_LOSS, LOGISTIC_LOSS, POISSON_LOSS, QUANTILE_LOSS, SOFTMAX_LOSS, SQUARED_LOSS

MIN_CLASS_PRIOR = 1e-9  # for a class that is absent from the training rows
_REGRESSION_LOSS_CODES = {
    "squared_error": SQUARED_LOSS,
    "absolute_error": QUANTILE_LOSS,
    "quantile": QUANTILE_LOSS,
    "huber": HUBER_LOSS,
    "poisson": POISSON_LOSS,
}
_LINKS: dict[int, Link] = {LOGISTIC_LOSS: "logistic", SOFTMAX_LOSS: "softmax", POISSON_LOSS: "exp"}


def compute_weighted_quantile(values: FloatArray, weights: FloatArray, quantile: float) -> float:
    """Return the smallest value whose cumulative weight reaches `quantile` of the total."""
    sorted_indices = np.argsort(values)
    cumulative_weights = weights[sorted_indices].cumsum()
    return float(values[sorted_indices[np.searchsorted(cumulative_weights, quantile * cumulative_weights[-1])]])


@dataclass(frozen=True)
class Loss:
    name: str
    code: int
    link: Link
    alpha: float

    @classmethod
    def from_name(cls, name: str, alpha: float, class_count: int) -> Loss:
        classification_code = LOGISTIC_LOSS if class_count == 2 else SOFTMAX_LOSS
        code = classification_code if class_count else _REGRESSION_LOSS_CODES[name]
        return cls(name, code, _LINKS.get(code, "identity"), alpha)

    @property
    def quantile(self) -> float:
        """The quantile of the residuals that a leaf predicts, for a loss without a Newton step."""
        return self.alpha if self.name == "quantile" else 0.5

    @property
    def has_newton_step(self) -> bool:
        return self.code not in (QUANTILE_LOSS, HUBER_LOSS)

    def compute_base_scores(self, data: TrainingData) -> FloatArray:
        """Return the constant raw scores that minimise the loss, (n_outputs,)."""
        if not self.has_newton_step:
            return np.array([compute_weighted_quantile(data.target, data.sample_weight, self.quantile)])
        means = ConstantModel.from_data(data).prediction
        if data.class_names:
            log_priors: FloatArray = np.log(np.maximum(means, MIN_CLASS_PRIOR))
            log_priors -= log_priors[0]
            return log_priors
        return np.array([np.log(max(means[0], 1e-300)) if self.code == POISSON_LOSS else means[0]])

    def compute_huber_delta(self, raw_scores: FloatArray, data: TrainingData) -> float:
        """Return the `alpha` quantile of the absolute residuals."""
        return compute_weighted_quantile(np.abs(data.target - raw_scores[0]), data.sample_weight, self.alpha)

    @np.errstate(over="ignore", invalid="ignore")  # the caller reports divergence
    def compute_mean_loss(self, raw_scores: FloatArray, data: TrainingData, huber_delta: float) -> float:
        """Return the weighted mean loss of `raw_scores`, (n_outputs, n_rows)."""
        target = data.target
        if self.code == LOGISTIC_LOSS:
            negative_margins = raw_scores[1] * (1 - 2 * target)
            losses = np.maximum(negative_margins, 0) + np.log1p(np.exp(-np.abs(negative_margins)))
        elif self.code == SOFTMAX_LOSS:
            logits = raw_scores - raw_scores.max(axis=0)
            losses = np.log(np.exp(logits).sum(axis=0)) - logits[data.class_indices, np.arange(len(data))]
        elif self.code == POISSON_LOSS:  # the deviance
            means = np.exp(raw_scores[0].clip(max=600))
            losses = 2 * (means - target + target * (np.log(np.maximum(target, 1e-300)) - raw_scores[0]))
        else:
            residuals = target - raw_scores[0]
            if self.code == SQUARED_LOSS:
                losses = residuals**2
            elif self.code == HUBER_LOSS:
                clipped_residuals = residuals.clip(-huber_delta, huber_delta)
                losses = clipped_residuals * (residuals - clipped_residuals / 2)
            else:
                losses = residuals * (self.alpha - (residuals < 0)) if self.name == "quantile" else np.abs(residuals)
        return float((losses * data.sample_weight).sum() / data.sample_weight.sum())
