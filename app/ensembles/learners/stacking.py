"""Stacking: the final estimator trains on out-of-fold predictions, and the members are refitted on all rows."""

import numpy as np

from ...arrays import FloatArray
from ..core.context import FitContext
from ..core.data import TrainingData
from ..core.model import FitResult
from ..model_selection.splits import TrainTestSplit, collect_test_rows, make_folds
from ..solvers.stacking import fit_final_estimator, fit_uniform_average
from ..specs import BaseSpec, StackingSpec


def fit(spec: StackingSpec, data: TrainingData, context: FitContext) -> FitResult:
    splits = make_folds(data, spec.cv, context.make_child("folds").make_rng())
    if not splits:
        return fit_uniform_average(spec, data, context)

    def fit_member(task: tuple[BaseSpec, TrainTestSplit | None], task_context: FitContext) -> FitResult | FloatArray:
        """Return a member's predictions for the test rows of a split or, without a split, its fit on all rows."""
        member_spec, split = task
        if split is None:
            return task_context.fit(member_spec, data)
        training_data, test_data = map(data.take, split)
        return task_context.fit(member_spec, training_data).model.predict(test_data.matrix, task_context.thread_count)

    # One task list, so that a slow member's refit runs in parallel with the folds.
    tasks = [(member_spec, split) for split in (None, *splits) for member_spec in spec.estimators]
    results = context.make_child("members", 0.95).map_tasks(fit_member, tasks)
    members = [result for result in results if isinstance(result, FitResult)]
    fold_predictions = [result for result in results if not isinstance(result, FitResult)]

    test_rows, _, row_order = collect_test_rows(splits)
    predictions = [np.concatenate(fold_predictions[index :: len(members)])[row_order] for index in range(len(members))]
    return fit_final_estimator(spec, members, predictions, data.take(test_rows), context.make_child("final", 0.05))
