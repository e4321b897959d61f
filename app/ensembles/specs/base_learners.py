"""Specs of the non-tree base learners. Each imputes, scales and encodes the features of its training rows."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat

from .base import BaseSpec, Shape, make_field_error, require_classification
from .class_weight import ClassWeightedSpec
from .trees import OpenUnitFraction

MAX_NEIGHBORS = 10_000
MAX_SVM_ROWS = 50_000
MAX_MLP_WEIGHTS = 20_000_000
_SMALL_DATASET_ROWS = 1000
_ADAMW_FIELDS = "dropout", "bins", "feature_penalty"

BoundedPositive = Annotated[float, Field(ge=1e-12, le=1e12)]
BoundedNonNegative = Annotated[float, Field(ge=0, le=1e12)]
IterationCount = Annotated[int, Field(ge=1, le=1_000_000)]
CalibrationFolds = Annotated[
    int | None,
    Field(ge=0, le=20, description="The number of folds for probability calibration. 0 uses the training rows."),
]


class LinearSpec(ClassWeightedSpec):
    """Logistic regression or least squares on standardized features, with an optional L2 penalty."""

    kind: Literal["linear"] = "linear"
    C: BoundedPositive | None = Field(None, description="The inverse of `alpha`. Default for classification: 1.")
    alpha: BoundedNonNegative | None = Field(None, description="The L2 penalty strength. Default for regression: 0.")
    fit_intercept: bool = True
    positive: bool = Field(False, description="Regression only: constrain the coefficients to be non-negative.")
    max_iter: IterationCount = Field(1000, description="The maximum number of logistic regression iterations.")
    tol: BoundedPositive = Field(1e-4, description="The gradient tolerance at which logistic regression stops.")

    def resolve(self, shape: Shape, path: str = "spec") -> Self:
        if self.C is not None and self.alpha is not None:
            raise make_field_error(path, "C", "`C` is the inverse of `alpha`. Set only one of the two.")
        if self.positive and shape.classes:
            raise make_field_error(path, "positive", "`positive` is for regression, but the task is classification.")
        spec = super().resolve(shape, path)
        if self.C is not None or self.alpha is not None:
            return spec
        return spec.with_defaults(C=1.0) if shape.classes else spec.with_defaults(alpha=0.0)


class SvmSpec(ClassWeightedSpec):
    """A support vector machine on standardized features, with calibrated probabilities. At most 50,000 rows."""

    kind: Literal["svm"] = "svm"
    C: BoundedPositive = Field(1.0, description="The inverse regularization strength.")
    kernel: Literal["rbf", "linear", "poly", "sigmoid"] = "rbf"
    gamma: BoundedPositive | Literal["scale", "auto"] = Field(
        "scale", description="The kernel coefficient of `rbf`, `poly` and `sigmoid`."
    )
    degree: int = Field(3, ge=1, le=10, description="The degree of the `poly` kernel.")
    coef0: float = Field(0.0, ge=-1e6, le=1e6, description="The independent term of the `poly` and `sigmoid` kernels.")
    epsilon: BoundedNonNegative | None = Field(
        None, description="Regression only: the epsilon-tube radius, in target units. Default: 0.1 standard deviations."
    )
    tol: BoundedPositive = 1e-3
    probability: Literal[True] = Field(True, description="Probability estimates are always enabled.")
    cv: CalibrationFolds = None

    def resolve(self, shape: Shape, path: str = "spec") -> Self:
        if shape.row_count > MAX_SVM_ROWS:
            message = (
                f"`svm` supports at most {MAX_SVM_ROWS:,} rows, but it would be trained on {shape.row_count:,}. "
                "Wrap it in `bagging` with a smaller `max_samples`, or use another kind."
            )
            raise make_field_error(path, "kind", message)
        check_calibration_cv(self.cv, shape, path)
        return super().resolve(shape, path).with_defaults(cv=5 if shape.classes else 0)

    def count_fits(self) -> int:
        return 1 + (self.cv or 0)


def check_calibration_cv(cv: int | None, shape: Shape, path: str) -> None:
    if cv == 1:
        raise make_field_error(path, "cv", "`cv` must be at least 2 folds, or 0 to calibrate on the training rows.")
    if cv:
        require_classification(shape, path, "cv", cv)


class KnnSpec(BaseSpec):
    """k-nearest neighbors on standardized features."""

    kind: Literal["knn"] = "knn"
    n_neighbors: int | None = Field(
        None, ge=1, le=MAX_NEIGHBORS, description="The number of neighbors. Default: 5, or the row count if smaller."
    )
    weights: Literal["uniform", "distance"] = Field(
        "uniform", description="`distance` weights neighbors by the inverse of their distance."
    )
    p: Literal[1, 2] = Field(2, description="The Minkowski power: 1 for Manhattan distance, 2 for Euclidean.")

    def resolve(self, shape: Shape, path: str = "spec") -> Self:
        if self.n_neighbors is not None and self.n_neighbors > shape.row_count:
            message = f"`n_neighbors` is {self.n_neighbors}, but the estimator is trained on {shape.row_count} rows."
            raise make_field_error(path, "n_neighbors", message)
        return self.with_defaults(n_neighbors=min(5, shape.row_count))


class MlpSpec(BaseSpec):
    """A multi-layer perceptron on standardized features."""

    kind: Literal["mlp"] = "mlp"
    hidden_layer_sizes: list[Annotated[int, Field(ge=1, le=4096)]] = Field(
        [100], min_length=1, max_length=10, description="The number of units in each hidden layer."
    )
    activation: Literal["relu", "tanh", "logistic", "identity"] = "relu"
    solver: Literal["adam", "adamw", "lbfgs", "sgd"] | None = Field(
        None, description="Default: `lbfgs` below 1,000 rows, else `adam`. `adamw` is tuned for tabular data."
    )
    alpha: BoundedNonNegative | None = Field(None, description="The L2 penalty, or the weight decay of `adamw`.")
    dropout: float | None = Field(None, ge=0, le=0.9, description="`adamw` only: the dropout rate.")
    bins: int | None = Field(
        None, ge=0, le=256, description="`adamw` only: the number of piecewise linear bins for each numeric feature."
    )
    feature_penalty: BoundedNonNegative | None = Field(
        None, description="`adamw` only: the strength of the L1 penalty for feature selection."
    )
    max_iter: IterationCount = Field(200, description="The maximum number of epochs.")
    learning_rate_init: float | None = Field(None, gt=0, le=10, description="The learning rate. Unused by `lbfgs`.")
    batch_size: int | None = Field(None, ge=1, le=10**6, description="The minibatch size. Unused by `lbfgs`.")
    early_stopping: bool | None = Field(
        None, description="Whether to stop on the validation loss and restore the best weights. Not for `lbfgs`."
    )
    validation_fraction: OpenUnitFraction = 0.1
    n_iter_no_change: IterationCount = Field(10, description="Stop after this many epochs without improvement.")
    tol: NonNegativeFloat = Field(1e-4, description="The minimum decrease in loss that counts as an improvement.")

    def resolve(self, shape: Shape, path: str = "spec") -> Self:
        layer_sizes = shape.feature_count, *self.hidden_layer_sizes, len(shape.classes) or 1
        weight_count = sum(input_count * unit_count for input_count, unit_count in pairwise(layer_sizes))
        if weight_count > MAX_MLP_WEIGHTS:
            message = f"This network has {weight_count:,} weights, and the limit is {MAX_MLP_WEIGHTS:,}."
            raise make_field_error(path, "hidden_layer_sizes", message)
        is_small = shape.row_count < _SMALL_DATASET_ROWS
        adamw_field = next((name for name in _ADAMW_FIELDS if getattr(self, name) is not None), None)
        if adamw_field and self.solver not in (None, "adamw"):
            message = f"`{adamw_field}` requires the solver `adamw`, not `{self.solver}`."
            raise make_field_error(path, adamw_field, message)
        if adamw_field or self.solver == "adamw":
            return self._resolve_adamw(shape, path).with_defaults(early_stopping=not is_small)
        needs_minibatches = self.early_stopping or self.learning_rate_init or self.batch_size
        spec = self.with_defaults(solver="lbfgs" if is_small and not needs_minibatches else "adam")
        if spec.solver == "lbfgs":
            if self.early_stopping:
                message = "`early_stopping` requires the solver `adam`, `adamw` or `sgd`, not `lbfgs`."
                raise make_field_error(path, "early_stopping", message)
            return spec.with_defaults(alpha=3.0, early_stopping=False)
        return spec.with_defaults(
            alpha=0.03,
            learning_rate_init=0.003,
            batch_size=min(512, max(32, shape.row_count // 32)),
            early_stopping=not is_small,
        )

    def _resolve_adamw(self, shape: Shape, path: str) -> Self:
        if self.activation != "relu":
            message = f"The solver `adamw` requires the activation `relu`, not `{self.activation}`."
            raise make_field_error(path, "activation", message)
        regularization_scale = (3000 / max(1000, shape.row_count)) ** 0.5
        return self.with_defaults(
            solver="adamw",
            alpha=round(0.2 * min(1, regularization_scale), 4),
            feature_penalty=round(0.001 * regularization_scale, 6),
            dropout=round(0.2 * min(1, regularization_scale), 2),
            bins=32,
            learning_rate_init=0.005,
            batch_size=min(256, max(32, shape.row_count // 20)),
        )
