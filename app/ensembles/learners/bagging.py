"""Bagging of any spec: each member trains on a random sample of rows and features."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...arrays import BoolArray, FloatArray
from ..core.context import FitContext
from ..core.data import TrainingData
from ..core.model import FitResult, OutOfBagPredictions
from ..core.threads import parallel_map
from ..models.voting import VoteAccumulator, VotingModel, average_importances
from ..solvers.bootstrap import BagSampler, draw_columns, get_checkpoint_sizes
from ..solvers.forest import fit_bagged_trees
from ..specs import BaggingSpec, TreeSpec
from ..specs.seeds import clear_random_states

_BAGGING_PARAMETERS = ("max_samples", "bootstrap", "max_features", "bootstrap_features", "voting", "n_estimators")


def fit(spec: BaggingSpec, data: TrainingData, context: FitContext) -> FitResult:
    assert spec.estimator is not None
    assert spec.n_estimators is not None
    if isinstance(spec.estimator, TreeSpec):
        parameters = {name: getattr(spec, name) for name in _BAGGING_PARAMETERS}
        return fit_bagged_trees(spec.estimator, data, context, **parameters)

    member_count = spec.n_estimators
    estimator = clear_random_states(spec.estimator)
    sampler = BagSampler(data, spec.max_samples, spec.bootstrap)
    row_seeds = [context.make_child(f"rows/{index}").seed for index in range(member_count)]

    def fit_member(member_index: int, member_context: FitContext) -> FitResult:
        column_seed = member_context.make_child("columns").seed
        columns = draw_columns(data, spec.max_features, spec.bootstrap_features, column_seed)
        return member_context.fit(estimator, replace(sampler.draw_bag(row_seeds[member_index]), column_indices=columns))

    def get_out_of_bag_mask(member_index: int) -> BoolArray:
        mask: BoolArray = sampler.draw_row_counts(row_seeds[member_index]) == 0
        return mask

    def predict_member_out_of_bag(member_index: int) -> tuple[FloatArray, BoolArray]:
        mask = get_out_of_bag_mask(member_index)
        return model.members[member_index].predict(data.take(mask).matrix), mask

    def predict_out_of_bag(sizes: Sequence[int] | None = None) -> Iterator[OutOfBagPredictions]:
        """Yield the out-of-bag predictions of the first `size` members, for each of `sizes`."""
        votes = VoteAccumulator(spec.voting)
        checkpoint_sizes = set(sizes or get_checkpoint_sizes(member_count))
        for start in range(0, member_count, context.thread_count):
            batch = range(start, min(start + context.thread_count, member_count))
            results = parallel_map(predict_member_out_of_bag, batch, context.thread_count)
            for size, (predictions, mask) in enumerate(results, start + 1):
                votes.add_partial_member(predictions, mask)
                if size in checkpoint_sizes:
                    yield OutOfBagPredictions(size, votes.compute_vote())
            context.advance_progress(0)

    members = context.map_tasks(fit_member, range(member_count))
    model = VotingModel(tuple(member.model for member in members), np.ones(member_count), spec.voting)
    importances = average_importances(members, model.weights)
    if not sampler.has_out_of_bag_rows:
        return FitResult(model, importances)
    return FitResult(model, importances, predict_out_of_bag, get_out_of_bag_mask=get_out_of_bag_mask)
