"""Fit averaged trees: a decision tree, a random forest, extra-trees or bagged trees."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from typing import Literal, NamedTuple

import numpy as np

from ...arrays import BoolArray, ByteArray, FloatArray, IntArray
from ..core.class_weights import apply_class_weight
from ..core.context import FitContext
from ..core.data import TrainingData
from ..core.model import FitResult, OutOfBagPredictions
from ..core.threads import parallel_map, split_range
from ..models.tree_ensemble import Link, TreeEnsembleModel, apply_inverse_link
from ..specs.base import SampleSize
from ..specs.trees import ForestSpec, ImpurityTreeSpec, TreeSpec
from ..trees.forest_tree import TreeSample, grow_sampled_tree
from ..trees.grower.state import BINARY_MODE, MULTICLASS_MODE, REGRESSION_MODE, GrowerParameters
from ..trees.grower.workspace import GrowerThreadGroup
from ..trees.nodes import Tree
from ..trees.predictor import add_out_of_bag_scores
from .bag_design import count_effective_rows
from .bootstrap import BagSampler, draw_columns, get_checkpoint_sizes
from .tree_inputs import TreeInputs


def fit_forest(
    spec: ForestSpec, data: TrainingData, context: FitContext, splitter: Literal["best", "random"]
) -> FitResult:
    tree_parameters = {name: getattr(spec, name) for name in ImpurityTreeSpec.model_fields}
    tree_spec = TreeSpec.model_construct(splitter=splitter, **tree_parameters)
    bagging_parameters = {name: getattr(spec, name) for name in ("n_estimators", "max_samples", "bootstrap", "voting")}
    return fit_bagged_trees(tree_spec, data, context, draws_by_class_weight=True, **bagging_parameters)


def fit_bagged_trees(
    tree_spec: TreeSpec,
    data: TrainingData,
    context: FitContext,
    *,
    n_estimators: int = 1,
    max_samples: SampleSize = "all",
    bootstrap: bool = False,
    max_features: SampleSize = "all",
    bootstrap_features: bool = False,
    voting: str = "soft",
    draws_by_class_weight: bool = False,
) -> FitResult:
    """Fit trees on samples of `data`. `max_features` applies per tree, and `tree_spec.max_features` per split.

    As in scikit-learn, a forest draws rows in proportion to their class weights (`draws_by_class_weight`), whereas
    bagging applies the class weights after the draw.
    """
    sampling_parameters = (max_samples, bootstrap, max_features, bootstrap_features, draws_by_class_weight)
    plan = _ForestPlan(tree_spec, data, context.seed, *sampling_parameters, voting)
    inputs = plan.make_inputs(context.thread_count)
    task_count = max(1, min(n_estimators, context.max_concurrent_tasks))

    def run_task(task_index: int, task_context: FitContext) -> list[_GrownTree]:
        tree_indices = range(n_estimators * task_index // task_count, n_estimators * (task_index + 1) // task_count)
        local_inputs = None if task_context.executor else inputs  # a remote worker builds its own
        return task_context.run_task(partial(plan.grow_trees, tree_indices, local_inputs), data.table)

    grown_trees = chain.from_iterable(context.map_tasks(run_task, range(task_count)))
    trees, tree_importances, tree_bits = map(list, zip(*grown_trees, strict=True))
    link: Link = "shares" if data.class_names else "identity"
    model = TreeEnsembleModel.from_trees(inputs.features, trees, np.zeros(data.output_count), n_estimators, link)
    importances = np.sum(tree_importances, axis=0)
    result = FitResult(model, importances / (importances.sum() or 1))
    out_of_bag_bits = np.array(tree_bits)
    if not out_of_bag_bits.size:
        return result
    bins = inputs.binned_data.column_major_bins
    if len(inputs.data) < len(data):
        bins = model.features.compute_bins(data.matrix, context.thread_count).copy()
        bins[:, plan.get_eligible_rows(inputs)] = inputs.binned_data.column_major_bins

    def get_out_of_bag_mask(tree_index: int) -> BoolArray:
        return np.unpackbits(out_of_bag_bits[tree_index], count=len(data), bitorder="little").view(bool)

    predict = partial(_predict_out_of_bag, model, bins, out_of_bag_bits, context.thread_count)
    return replace(result, predict_out_of_bag=predict, training_bins=bins, get_out_of_bag_mask=get_out_of_bag_mask)


class _GrownTree(NamedTuple):
    tree: Tree
    importances: FloatArray  # (n_columns,)
    out_of_bag_bits: ByteArray  # one bit per row, or empty if every tree trains on all rows


@dataclass(frozen=True)
class _ForestPlan:
    """Everything that a local or remote worker needs to grow any tree of a forest."""

    spec: TreeSpec
    data: TrainingData
    seed: int
    max_samples: SampleSize
    bootstrap: bool
    max_features: SampleSize
    bootstrap_features: bool
    draws_by_class_weight: bool
    voting: str

    def make_inputs(self, thread_count: int) -> TreeInputs:
        weighted_data = apply_class_weight(self.data, self.spec.class_weight)
        return TreeInputs(self.spec, weighted_data, FitContext(self.seed, thread_count))

    def get_eligible_rows(self, inputs: TreeInputs) -> slice | IntArray:
        """Return the indices in `data` of the rows that trees may draw: all but those with a class weight of 0."""
        if len(inputs.data) == len(self.data):
            return slice(None)
        return np.searchsorted(self.data.row_indices, inputs.data.row_indices)

    def grow_trees(self, tree_indices: range, inputs: TreeInputs | None, context: FitContext) -> list[_GrownTree]:
        inputs = inputs or self.make_inputs(context.thread_count)
        eligible_rows = self.get_eligible_rows(inputs)
        population = inputs.data
        if not self.draws_by_class_weight:
            population = replace(population, sample_weight=self.data.sample_weight[eligible_rows])
        sampler = BagSampler(population, self.max_samples, self.bootstrap, count_effective_rows(self.data))
        sample_weight = sampler.weight_per_draw * (inputs.data.sample_weight / population.sample_weight)

        def draw_features(seed: int) -> IntArray:
            columns = draw_columns(inputs.data, self.max_features, self.bootstrap_features, seed)
            return inputs.get_allowed_features(columns)

        feature_count = len(draw_features(FitContext(self.seed).make_child("columns").seed))
        parameters = self._make_parameters(inputs, feature_count, sample_weight)
        groups_by_thread_id: dict[int, GrowerThreadGroup] = {}

        def grow_tree(tree_index: int, tree_context: FitContext) -> _GrownTree:
            thread_id = threading.get_ident()
            if thread_id not in groups_by_thread_id:
                thread_count = tree_context.thread_count
                groups_by_thread_id[thread_id] = GrowerThreadGroup(grow_sampled_tree, parameters, thread_count)
            thread_group = groups_by_thread_id[thread_id]
            seed = FitContext(self.seed).make_child(tree_index).seed
            draw_counts = sampler.draw_row_counts(seed + 1)
            sample = TreeSample(seed=seed, draw_counts=sampler.resample_within_groups(draw_counts, seed + 1))
            thread_group.set_allowed_features(draw_features(seed + 2))
            try:
                thread_group.grow_tree(sample)
            finally:
                thread_group.stop_workers()
            is_out_of_bag = np.ones(len(self.data) if sampler.has_out_of_bag_rows else 0, bool)
            if sampler.has_out_of_bag_rows:
                is_out_of_bag[eligible_rows] = draw_counts == 0
            tree_context.advance_progress()
            importances = inputs.compute_column_importances(thread_group.pop_importances())
            return _GrownTree(thread_group.copy_tree(), importances, np.packbits(is_out_of_bag, bitorder="little"))

        return context.map_tasks(grow_tree, tree_indices)

    def _make_parameters(self, inputs: TreeInputs, feature_count: int, sample_weight: FloatArray) -> GrowerParameters:
        class_count = len(inputs.data.class_names)
        uses_entropy = self.spec.criterion in ("entropy", "log_loss")
        classification_mode = BINARY_MODE if class_count == 2 and not uses_entropy else MULTICLASS_MODE
        target_mode = classification_mode if class_count else REGRESSION_MODE
        return inputs.make_parameters(
            self.spec,
            feature_count,
            sample_weight,
            target_mode=target_mode,
            uses_entropy=uses_entropy,
            uses_hard_voting=self.voting == "hard",
            shuffles_features=True,
            leaves_need_rows=target_mode != BINARY_MODE,
        )


def _predict_out_of_bag(
    model: TreeEnsembleModel,
    bins: ByteArray,
    out_of_bag_bits: ByteArray,
    thread_count: int,
    sizes: Sequence[int] | None = None,
) -> Iterator[OutOfBagPredictions]:
    """Yield the out-of-bag predictions of the first `size` trees, for each of the ascending `sizes`."""
    row_count = bins.shape[1]
    sums = np.zeros((len(model.base_scores), row_count))
    tree_counts = np.zeros(row_count, np.int32)

    def add_trees(start: int, stop: int, row_range: tuple[int, int]) -> None:
        add_out_of_bag_scores(model.packed_trees, start, stop, bins, *row_range, out_of_bag_bits, sums, tree_counts)

    for start, stop in pairwise([0, *(sizes or get_checkpoint_sizes(model.tree_count))]):
        parallel_map(partial(add_trees, start, stop), split_range(row_count, 2048, thread_count), thread_count)
        mean_scores = sums / np.where(tree_counts, tree_counts, np.nan)
        yield OutOfBagPredictions(stop, apply_inverse_link(mean_scores, model.link))
