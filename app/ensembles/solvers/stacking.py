"""Fitting the members and the final estimator of stacking and blending."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...arrays import FloatArray
from ..core.context import FitContext
from ..core.data import FeatureMatrix, TrainingData
from ..core.model import FitResult
from ..models.network import NetworkModel
from ..models.stack import StackingModel, build_final_features
from ..models.voting import VotingModel
from ..specs import BaseSpec
from ..specs.ensembles import StackedEnsembleSpec


def fit_members(specs: Sequence[BaseSpec], data: TrainingData, context: FitContext) -> list[FitResult]:
    """Fit each of `specs` on `data`, in parallel."""
    return context.map_tasks(lambda spec, member_context: member_context.fit(spec, data), specs)


def fit_final_estimator(
    spec: StackedEnsembleSpec,
    members: Sequence[FitResult],
    predictions: Sequence[FloatArray],
    held_out: TrainingData,
    context: FitContext,
) -> FitResult:
    """Return the stack of `members`, fitted to their `predictions` for `held_out`, each (n_rows, n_outputs)."""
    assert spec.final_estimator is not None
    passthrough_columns = held_out.column_indices if spec.passthrough else held_out.column_indices[:0]
    uses_log_odds = spec.stack_method == "decision_function"
    table = build_final_features(predictions, uses_log_odds, held_out.table, held_out.row_indices, passthrough_columns)
    feature_count = len(table.category_counts)
    data = replace(held_out, table=table, row_indices=np.arange(len(table)), column_indices=np.arange(feature_count))
    final = context.fit(spec.final_estimator, data)
    details: dict[str, Any] = {
        "final_rows": len(held_out),
        "members": {name: member.details for name, member in zip(spec.member_names, members, strict=True)},
        "final_estimator": final.details,
    }
    if isinstance(final.model, NetworkModel) and final.model.is_linear:
        weights = _compute_member_weights(final.model.compute_coefficients(feature_count), len(members))
        details["member_weights"] = dict(zip(spec.member_names, weights.tolist(), strict=True))
        if not held_out.class_names:
            origin = FeatureMatrix(np.zeros((1, feature_count)), table.category_counts)
            details["intercept"] = float(final.model.predict(origin)[0, 0])
    models = {name: member.model for name, member in zip(spec.member_names, members, strict=True)}
    return FitResult(StackingModel(models, final.model, passthrough_columns, uses_log_odds), details=details)


def fit_uniform_average(spec: StackedEnsembleSpec, data: TrainingData, context: FitContext) -> FitResult:
    """Fit the members and average them equally, for data with no rows to hold out for a final estimator."""
    models = tuple(member.model for member in fit_members(spec.estimators, data, context))
    details = {"final_rows": 0, "member_weights": dict.fromkeys(spec.member_names, 1 / len(models))}
    return FitResult(VotingModel(models, np.ones(len(models)), "soft", spec.member_names), details=details)


def _compute_member_weights(coefficients: FloatArray, member_count: int) -> FloatArray:
    """Return the slope of the final value or log-odds in each member's prediction, (n_members,).

    `coefficients` is (n_features, n_outputs). With more than two classes, the slope is the mean over the classes.
    """
    output_count = coefficients.shape[1]
    if output_count == 1:
        return coefficients[:member_count, 0]
    if output_count == 2:
        return coefficients[:member_count, 1] - coefficients[:member_count, 0]
    blocks = coefficients[: member_count * output_count].reshape(member_count, output_count, output_count)
    centered_traces = np.trace(blocks, axis1=1, axis2=2) - blocks.sum(axis=(1, 2)) / output_count
    weights: FloatArray = centered_traces / (output_count - 1)
    return weights
