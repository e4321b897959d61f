"""Multilayer perceptrons. The epoch loop is ours, so that early stopping uses our splits and a job can be cancelled."""

from functools import partial

import numpy as np

from ..core.blas_threads import translate_overflow_error
from ..core.context import FitContext
from ..core.data import TrainingData
from ..core.model import FitResult
from ..model_selection.splits import make_holdout_split
from ..models.network import NetworkModel
from ..solvers.base_learner import EncodedData, fit_encoded
from ..solvers.network_trainer import AdamWSolver
from ..solvers.training_loops import NetworkTraining
from ..specs import MlpSpec


def fit(spec: MlpSpec, data: TrainingData, context: FitContext) -> FitResult:
    validation_data = None
    if spec.early_stopping:
        split = make_holdout_split(data, spec.validation_fraction, context.make_child("holdout").make_rng())
        if split is not None:
            data, validation_data = map(data.take, split)
    with translate_overflow_error("The `mlp` overflowed. Use a smaller `learning_rate_init`, or the solver `adam`."):
        return fit_encoded(data, context, partial(_fit_network, spec, validation_data, context))


class _ScikitLearnSolver:
    """The solvers `lbfgs`, `adam` and `sgd`. The last two run one epoch at a time."""

    def __init__(self, spec: MlpSpec, encoded: EncodedData, context: FitContext) -> None:
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        self._encoded = encoded
        self._estimator = (MLPClassifier if encoded.data.class_names else MLPRegressor)(
            **spec.model_dump(include={"hidden_layer_sizes", "activation", "solver", "alpha", "max_iter", "tol"}),
            random_state=np.random.RandomState(np.random.MT19937(context.seed)),
        )
        if spec.solver != "lbfgs":
            batch_size = min(spec.batch_size or 1, len(encoded.data))
            self._estimator.set_params(learning_rate_init=spec.learning_rate_init, batch_size=batch_size)
            # float32 trains twice as fast. A batch's loss is divided by its weight, which must not round to 0.
            self._partial_fit_arguments = {
                "X": encoded.features.astype(np.float32),
                "y": encoded.target if encoded.data.class_names else encoded.target.astype(np.float32),
                "sample_weight": np.maximum(encoded.sample_weight, 1e-12).astype(np.float32),
            }
            if encoded.data.class_names:
                self._partial_fit_arguments["classes"] = np.unique(encoded.target)

    def run_lbfgs(self) -> int:
        """Train to convergence and return the iteration count."""
        encoded = self._encoded
        return int(self._estimator.fit(encoded.features, encoded.target, sample_weight=encoded.sample_weight).n_iter_)

    def run_epoch(self) -> float:
        return float(self._estimator.partial_fit(**self._partial_fit_arguments).loss_)

    def build_network(self) -> NetworkModel:
        estimator = self._estimator
        return NetworkModel.from_layers(
            self._encoded.encoder, estimator.coefs_, estimator.intercepts_, self._encoded.data, estimator.activation
        )


def _fit_network(
    spec: MlpSpec, validation_data: TrainingData | None, context: FitContext, encoded: EncodedData
) -> FitResult:
    """Train until the loss stops improving. Keep the best epoch if there is `validation_data`, else the last."""
    if spec.solver == "lbfgs":
        solver = _ScikitLearnSolver(spec, encoded, context)
        iteration_count = solver.run_lbfgs()
        context.advance_progress()
        return FitResult(solver.build_network(), details={"iterations": iteration_count})

    solver_class = AdamWSolver if spec.solver == "adamw" else _ScikitLearnSolver
    training = NetworkTraining(solver_class(spec, encoded, context), encoded, validation_data)
    losses: list[float] = []
    curve_name = "training_loss" if validation_data is None else "validation_loss"
    best_loss = np.inf
    last_improved_epoch = 0
    result: FitResult | None = None

    def should_stop() -> bool:
        nonlocal best_loss, last_improved_epoch, result
        network, loss = training.make_checkpoint()
        if not np.isfinite(loss):
            raise ValueError("the loss is not finite")  # `translate_overflow_error` matches this text
        losses.append(loss)
        if loss < best_loss - spec.tol:
            last_improved_epoch = training.epoch_count
        if validation_data is None or loss < best_loss:
            result = FitResult(network, details={"iterations": training.epoch_count, curve_name: losses})
        best_loss = min(best_loss, loss)
        context.advance_progress(1 / spec.max_iter)
        return training.epoch_count >= last_improved_epoch + spec.n_iter_no_change

    training.run_epochs(spec.max_iter, should_stop)
    context.advance_progress(1 - training.epoch_count / spec.max_iter)
    assert result is not None
    return result
