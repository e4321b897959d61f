"""Learner outputs: the model base class and the fit result."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ...arrays import BoolArray, ByteArray, FloatArray
from .data import FeatureMatrix
from .serializable import Serializable


class Model(Serializable, ABC):
    """A fitted predictor. A row's prediction is independent of the other rows and of the thread count."""

    # Whether classification outputs are decision scores. Such a model must be wrapped in a `SoftmaxCalibrator`.
    returns_raw_scores: ClassVar[bool] = False

    @abstractmethod
    def predict(self, matrix: FeatureMatrix, thread_count: int = 1) -> FloatArray:
        """Return (n_rows, n_outputs): probabilities in the job's class order, or one column of regression values."""

    def predict_members(self, matrix: FeatureMatrix, thread_count: int = 1) -> dict[str, FloatArray]:
        """Return the predictions of each named member, (n_rows, n_outputs)."""
        return {}

    def get_submodels(self) -> dict[str, Model]:
        """Return the directly nested models, keyed by name or index."""
        return {}


@dataclass(frozen=True)
class OutOfBagPredictions:
    """The out-of-bag predictions of the first `member_count` members on the training rows."""

    member_count: int
    predictions: FloatArray  # (n_rows, n_outputs), NaN for a row that is in every bag


@dataclass(frozen=True)
class FitResult:
    """A fitted model, with the by-products that are available only at training time."""

    model: Model
    importances: FloatArray | None = None  # (n_features,) impurity decrease, summing to 1 (or all 0)
    # Yields predictions for increasing member counts, ending with all members. It optionally takes those counts.
    predict_out_of_bag: Callable[..., Iterator[OutOfBagPredictions]] | None = None
    details: dict[str, Any] = field(default_factory=dict)  # JSON for users: rounds used, curves, member weights
    get_out_of_bag_mask: Callable[[int], BoolArray] | None = None  # maps a member index to its mask, (n_rows,)
    training_bins: ByteArray | None = None  # (n_features, n_rows) of a forest, with cross-fitted target encodings
