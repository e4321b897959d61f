"""The state of one gradient boosting fit, advanced one round at a time."""

import math
from typing import Self

import numpy as np

from ...arrays import FloatArray
from ..core.context import FitContext
from ..core.data import TrainingData
from ..models.tree_ensemble import TreeEnsembleModel
from ..specs.trees import GradientBoostingSpec
from ..trees.boosting_step import (
    HUBER_LOSS,
    LOGISTIC_LOSS,
    POISSON_LOSS,
    QUANTILE_LOSS,
    BoostingState,
    grow_boosted_tree,
)
from ..trees.grower.state import GRADIENT_MODE
from ..trees.grower.workspace import GrowerThreadGroup
from ..trees.nodes import Tree
from ..trees.predictor import add_raw_scores
from .losses import Loss
from .tied_targets import compute_tie_tolerances, has_dominant_value
from .tree_inputs import TreeInputs

MAX_SAMPLE_ROWS = 2048  # for the training loss and the Huber delta
MAX_LOG_STEP = 20.0  # the Newton step is unbounded where the hessian vanishes
MIN_CHILD_HESSIAN = 1e-3
CATEGORY_SMOOTHING = 10.0


class Booster:
    """Adds trees round by round, and scores `validation_data` as it goes. Use it in a `with` block: it owns threads."""

    def __init__(
        self,
        spec: GradientBoostingSpec,
        data: TrainingData,
        context: FitContext,
        validation_data: TrainingData | None = None,
    ) -> None:
        if spec.splitter == "auto":  # random splits rarely isolate the rows whose quantile is not the dominant value
            spec = spec.model_copy(update={"splitter": "best" if has_dominant_value(data.target) else "random"})
        assert spec.loss is not None
        self.round_count = 0
        self._context = context
        self._trees: list[Tree] = []
        self._loss = loss = Loss.from_name(spec.loss, spec.alpha, len(data.class_names))
        self._inputs = TreeInputs(spec, data, context)
        self._base_scores = loss.compute_base_scores(data)
        self._output_indices = [1] if loss.code == LOGISTIC_LOSS else list(range(data.output_count))
        self._raw_scores = np.zeros((data.output_count, len(data)))
        self._raw_scores[self._output_indices] = self._base_scores[self._output_indices, None]
        tie_tolerances = np.zeros(1) if loss.has_newton_step else compute_tie_tolerances(data.target)
        self._state = self._make_state(spec, data, tie_tolerances)
        self._thread_group = self._make_thread_group(spec, data)

        sample_size = min(len(data), MAX_SAMPLE_ROWS)
        self._sample_indices = np.sort(context.make_rng().choice(len(data), sample_size, replace=False))
        self._sample_data = data.take(self._sample_indices)
        # With enough tied rows, the residual quantile is 0, and a Huber delta of 0 would make every gradient 0.
        self._min_huber_delta = float(tie_tolerances.max())
        # Losses are reported with the initial delta, so that they are comparable across rounds.
        self._initial_huber_delta = self._compute_huber_delta() if loss.code == HUBER_LOSS else 0.0
        self._validation_data = validation_data
        if validation_data is not None:
            self._validation_bins = self._inputs.features.compute_bins(validation_data.matrix, context.thread_count)
            self._validation_scores = np.repeat(self._base_scores[:, None], len(validation_data), axis=1)

    def _make_state(self, spec: GradientBoostingSpec, data: TrainingData, tie_tolerances: FloatArray) -> BoostingState:
        state = BoostingState(
            loss_code=self._loss.code,
            quantile=self._loss.quantile,
            output_count=data.output_count,
            raw_scores=self._raw_scores,
            log_normalizers=np.empty(len(data)),
            subsample=spec.subsample,
        )
        if data.groups is not None:
            state.set_fields(has_groups=True, groups=np.ascontiguousarray(data.groups))
        if self._loss.code == QUANTILE_LOSS and tie_tolerances.any():
            state.set_fields(has_ties=True, tie_tolerances=tie_tolerances, subgradients=np.zeros(len(data)))
        if spec.min_impurity_decrease > 0 and self._loss.has_newton_step:
            derivatives = np.empty(2 * len(data))
            state.set_fields(defers_hessians=True, derivatives=derivatives, leaf_l2=spec.l2_regularization)
        return state

    def _make_thread_group(self, spec: GradientBoostingSpec, data: TrainingData) -> GrowerThreadGroup:
        # As in scikit-learn, `min_impurity_decrease` bounds the decrease in the variance of the gradients.
        splits_by_variance = spec.min_impurity_decrease > 0
        allowed_features = self._inputs.get_allowed_features(data.column_indices)
        # The L2 penalty is in units of weight, so normalised weights (summing to 1, for example) are scaled up.
        mean_weight = data.sample_weight.mean()
        parameters = self._inputs.make_parameters(
            spec,
            len(allowed_features),
            data.sample_weight / mean_weight if mean_weight < 1 else data.sample_weight,
            target_mode=GRADIENT_MODE,
            shuffles_features=spec.max_features != "all",
            leaves_need_rows=splits_by_variance or not self._loss.has_newton_step,
            l2_regularization=0.0 if splits_by_variance else spec.l2_regularization,
            min_child_weight=MIN_CHILD_HESSIAN if data.class_names else 0.0,
            category_smoothing=CATEGORY_SMOOTHING,
            learning_rate=spec.learning_rate,
            max_delta_step=math.inf if self._loss.link == "identity" else MAX_LOG_STEP,
            uses_log_steps=self._loss.code == POISSON_LOSS,
        )
        if spec.loss == "absolute_error":  # its gradients are twice those of the pinball loss that the kernel uses
            parameters.set_fields(min_impurity_decrease=spec.min_impurity_decrease / 4)
        thread_group = GrowerThreadGroup(grow_boosted_tree, parameters, self._context.thread_count)
        thread_group.set_allowed_features(allowed_features)
        return thread_group

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread_group.stop_workers()

    def _compute_huber_delta(self) -> float:
        delta = self._loss.compute_huber_delta(self._raw_scores[:, self._sample_indices], self._sample_data)
        return max(self._min_huber_delta, delta)

    def run_round(self) -> None:
        """Add one tree per output, or a single tree in binary classification."""
        if self._loss.code == HUBER_LOSS:
            self._state.set_fields(huber_delta=self._compute_huber_delta())
        seed = self._context.make_child(f"round/{self.round_count}").seed
        for output_index in self._output_indices:
            self._state.set_fields(seed=seed, output_index=output_index)
            self._thread_group.grow_tree(self._state)
            self._trees.append(self._thread_group.copy_tree())
            if self._validation_data is not None:
                tree = self._thread_group.main_grower.tree
                add_raw_scores(tree, 1, self._validation_bins, 0, len(self._validation_data), self._validation_scores)
        self.round_count += 1

    def compute_training_loss(self) -> float:
        """Return the mean loss on a fixed sample of at most `MAX_SAMPLE_ROWS` training rows."""
        sample_scores = self._raw_scores.take(self._sample_indices, axis=1)
        return self._loss.compute_mean_loss(sample_scores, self._sample_data, self._initial_huber_delta)

    def compute_validation_loss(self) -> float:
        assert self._validation_data is not None
        return self._loss.compute_mean_loss(self._validation_scores, self._validation_data, self._initial_huber_delta)

    def build_model(self) -> tuple[TreeEnsembleModel, FloatArray]:
        """Return the model and its importances, (n_columns,). It consumes the trees, so call it once."""
        model = TreeEnsembleModel.from_trees(self._inputs.features, self._trees, self._base_scores, 1, self._loss.link)
        return model, self._inputs.compute_column_importances(self._thread_group.pop_importances())
