"""Blending: the final estimator trains on the members' predictions for a holdout set."""

from ..core.context import FitContext
from ..core.data import TrainingData
from ..core.model import FitResult
from ..model_selection.splits import make_holdout_split
from ..solvers.stacking import fit_final_estimator, fit_members, fit_uniform_average
from ..specs import BlendingSpec


def fit(spec: BlendingSpec, data: TrainingData, context: FitContext) -> FitResult:
    split = make_holdout_split(data, spec.holdout, context.make_child("holdout").make_rng())
    if split is None:
        return fit_uniform_average(spec, data, context)
    training_data, held_out = map(data.take, split)
    members = fit_members(spec.estimators, training_data, context.make_child("members", 0.9))
    matrix = held_out.matrix
    predictions = [member.model.predict(matrix, context.thread_count) for member in members]
    return fit_final_estimator(spec, members, predictions, held_out, context.make_child("final", 0.1))
