"""Logistic regression and least squares."""

from functools import partial

import numpy as np

from ..core.class_weights import apply_class_weight, fix_weight_unit
from ..core.context import FitContext
from ..core.data import TrainingData
from ..core.model import FitResult
from ..models.network import NetworkModel
from ..solvers.base_learner import EncodedData, fit_encoded
from ..specs import LinearSpec


def fit(spec: LinearSpec, data: TrainingData, context: FitContext) -> FitResult:
    data = apply_class_weight(fix_weight_unit(data), spec.class_weight)
    return fit_encoded(data, context, partial(_fit_coefficients, spec, context))


def _fit_coefficients(spec: LinearSpec, context: FitContext, encoded: EncodedData) -> FitResult:
    """Fit scikit-learn's linear model and return it as a network with one layer."""
    from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

    features = encoded.features
    target = encoded.target
    feature_origin = np.zeros(encoded.encoder.feature_count)
    target_origin = 0.0
    if not spec.fit_intercept:  # the fit must pass through the origin of the raw data, which standardization shifted
        scaler = encoded.encoder.scaler
        feature_origin[: len(scaler.mean)] = -scaler.mean / scaler.std
        target_origin = 0.0 if encoded.data.class_names else encoded.standardize_target(0.0)
        features = features - feature_origin
        target = target - target_origin

    alpha = 1 / spec.C if spec.C else spec.alpha or 0.0
    if encoded.data.class_names:
        solver = LogisticRegression(alpha=alpha, fit_intercept=spec.fit_intercept, max_iter=spec.max_iter, tol=spec.tol)
    elif alpha:
        solver = Ridge(alpha, fit_intercept=spec.fit_intercept, positive=spec.positive, copy_X=False)
    else:
        solver = LinearRegression(fit_intercept=spec.fit_intercept, positive=spec.positive, copy_X=False)
    solver.fit(features, target, sample_weight=encoded.sample_weight)
    details = {}
    if encoded.data.class_names:
        details = {"iterations": int(solver.n_iter_[0]), "converged": bool(solver.n_iter_[0] < spec.max_iter)}

    weights = np.atleast_2d(solver.coef_).T
    bias = solver.intercept_ + target_origin - feature_origin @ weights
    context.advance_progress()
    return FitResult(NetworkModel.from_layers(encoded.encoder, [weights], [bias], encoded.data), details=details)
