"""The boosting loop and the network training loop. Callers supply the stopping rule as a callback."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ..core.context import FitContext
from ..core.data import TrainingData
from ..model_selection.metrics import compute_log_losses
from ..models.network import NetworkModel
from ..specs import GradientBoostingSpec
from .base_learner import EncodedData
from .booster import Booster


def run_boosting(
    spec: GradientBoostingSpec,
    data: TrainingData,
    context: FitContext,
    should_stop: Callable[[Booster], bool],
    validation_data: TrainingData | None = None,
) -> Booster:
    """Run boosting rounds until `should_stop`, which is called after each round, returns True."""
    with Booster(spec, data, context, validation_data) as booster:
        while True:
            booster.run_round()
            if should_stop(booster):
                return booster


class EpochSolver(Protocol):
    def run_epoch(self) -> float:
        """Train on every row once and return the mean training loss."""

    def build_network(self) -> NetworkModel:
        """Return a copy of the current network."""


class NetworkTraining:
    """One training run of a network, optionally monitored on `validation_data`."""

    def __init__(self, solver: EpochSolver, encoded: EncodedData, validation_data: TrainingData | None) -> None:
        self.epoch_count = 0  # includes an epoch that an exception interrupted
        self._solver = solver
        self._encoded = encoded
        self._training_loss = np.inf
        self._validation_data = validation_data
        if validation_data is not None:
            self._validation_features = encoded.encoder.transform(validation_data.matrix)

    def run_epochs(self, max_epochs: int, should_stop: Callable[[], bool]) -> None:
        """Train for `max_epochs`, or until `should_stop`, which is called after each epoch, returns True."""
        while self.epoch_count < max_epochs:
            self.epoch_count += 1
            self._training_loss = self._solver.run_epoch()
            if should_stop():
                return

    def make_checkpoint(self) -> tuple[NetworkModel, float]:
        """Return the current network and its validation loss, or its training loss without validation data."""
        network = self._solver.build_network()
        data = self._validation_data
        if data is None:
            return network, self._training_loss
        predictions = network.predict_encoded(self._validation_features)
        if data.class_names:
            losses = compute_log_losses(data.class_indices, predictions)
        else:  # in the unit of the training loss, so that `tol` means the same for both
            standardize = self._encoded.standardize_target
            losses = (standardize(predictions[:, 0]) - standardize(data.target)) ** 2 / 2
        return network, float(np.average(losses, weights=data.sample_weight))
