"""Specs of the tree learners: decision trees, forests and gradient boosting."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, SerializerFunctionWrapHandler, model_serializer, model_validator

from .base import FeatureSampleSize, RowSampleSize, Shape, make_field_error, require_classification
from .class_weight import ClassWeightedSpec

MAX_ESTIMATORS = 100_000
_MIN_ROWS_FOR_EARLY_STOPPING = 60
_SMALL_DATASET_ROWS = 1000
OpenUnitFraction = Annotated[float, Field(gt=0, lt=1)]


class BaseTreeSpec(ClassWeightedSpec):
    """The parameters that all tree learners share."""

    # Fields that `resolve` always fills in, and that scikit-learn does not allow to be null.
    resolved_fields: ClassVar[frozenset[str]] = frozenset({"min_samples_leaf", "criterion"})

    max_depth: int | None = Field(
        None, ge=1, le=10_000, description="The maximum depth. An explicit null is unlimited."
    )
    max_leaf_nodes: int | None = Field(
        None, ge=2, le=10**8, description="The maximum leaf count. Trees then grow best-first."
    )
    min_samples_split: Annotated[int, Field(ge=2, le=10**9)] | OpenUnitFraction = Field(
        2, description="The minimum number or fraction of rows required to split a node."
    )
    min_samples_leaf: Annotated[int, Field(ge=1, le=10**9)] | OpenUnitFraction | None = Field(
        None, description="The minimum number or fraction of rows in a leaf."
    )
    min_impurity_decrease: NonNegativeFloat = 0.0
    max_features: FeatureSampleSize | None = Field(
        None, description="The number or fraction of features considered at each split. An explicit null means all."
    )
    max_levels: int | None = Field(
        None, ge=2, le=254, description="A categorical column with more categories than this is target-encoded."
    )

    @model_validator(mode="before")
    @classmethod
    def _interpret_nulls(cls, fields: Any) -> Any:
        """Give an explicit null scikit-learn's meaning, unless the spec writes every unset field as null."""
        if not isinstance(fields, dict):
            return fields
        lists_all_fields = {"name", "random_state", "max_levels"} <= fields.keys()
        if lists_all_fields and any(fields.get(name, 0) is None for name in cls.resolved_fields):
            null_names = {name for name in cls.nullable_fields if fields.get(name) is None}
            return {name: value for name, value in fields.items() if name not in null_names}
        return fields | {"max_features": "all"} if fields.get("max_features", 0) is None else fields

    @model_serializer(mode="wrap")
    def _omit_unset_fields(self, serialize: SerializerFunctionWrapHandler) -> Any:
        """Omit the nulls that `_interpret_nulls` would misread."""
        omitted_names = set(filter(self.is_unset, {"max_features", *self.resolved_fields, *self.nullable_fields}))
        return {name: value for name, value in serialize(self).items() if name not in omitted_names}

    def resolve(self, shape: Shape, path: str = "spec") -> Self:
        return super().resolve(shape, path).with_defaults(min_samples_leaf=1, max_features="all")


class ImpurityTreeSpec(BaseTreeSpec):
    criterion: Literal["gini", "entropy", "log_loss", "squared_error"] | None = None

    def resolve(self, shape: Shape, path: str = "spec") -> Self:
        criteria = ("gini", "entropy", "log_loss") if shape.classes else ("squared_error",)
        if self.criterion not in (None, *criteria):
            message = f"`criterion` = {self.criterion!r} does not suit this task. Use {' or '.join(criteria)}."
            raise make_field_error(path, "criterion", message)
        return super().resolve(shape, path).with_defaults(criterion=criteria[0])


class TreeSpec(ImpurityTreeSpec):
    """A decision tree."""

    kind: Literal["tree"] = "tree"
    splitter: Literal["best", "random"] = "best"


class ForestSpec(ImpurityTreeSpec):
    is_single_task = False

    n_estimators: int = Field(100, ge=1, le=MAX_ESTIMATORS)
    max_samples: RowSampleSize = Field("all", description="The number or fraction of rows drawn for each tree.")
    bootstrap: bool = Field(True, description="Whether rows are drawn with replacement.")
    voting: Literal["soft", "hard"] = Field("soft", description="`soft` averages probabilities. `hard` counts votes.")

    def resolve(self, shape: Shape, path: str = "spec") -> Self:
        check_bagging_parameters(self.max_samples, self.bootstrap, self.voting, shape, path)
        spec = self.with_defaults(max_features="sqrt" if shape.classes else "all")
        return ImpurityTreeSpec.resolve(spec, shape, path)

    def count_fits(self) -> int:
        return self.n_estimators


def check_bagging_parameters(max_samples: RowSampleSize, bootstrap: bool, voting: str, shape: Shape, path: str) -> None:
    if isinstance(max_samples, int) and max_samples > shape.row_count * (100 if bootstrap else 1):
        message = f"`max_samples` cannot draw {max_samples} rows from {shape.row_count}."
        raise make_field_error(path, "max_samples", message)
    if voting == "hard":
        require_classification(shape, path, "voting", voting)


class RandomForestSpec(ForestSpec):
    """A random forest: deep trees fitted on bootstrap samples, with feature subsampling at each split."""

    kind: Literal["random_forest"] = "random_forest"


class ExtraTreesSpec(ForestSpec):
    """Extremely randomized trees: a forest whose splits choose among random thresholds."""

    kind: Literal["extra_trees"] = "extra_trees"
    bootstrap: bool = Field(False, description="Whether rows are drawn with replacement.")


class GradientBoostingSpec(BaseTreeSpec):
    """Histogram-based gradient boosting: each tree is fitted to the gradient of the loss."""

    nullable_fields = frozenset({"max_depth", "n_iter_no_change"})
    resolved_fields = frozenset(
        {
            "min_samples_leaf",
            "loss",
            "splitter",
            "n_estimators",
            "learning_rate",
            "subsample",
            "l2_regularization",
            "tol",
            "max_levels",
        }
    )

    kind: Literal["gradient_boosting"] = "gradient_boosting"
    loss: Literal["log_loss", "squared_error", "absolute_error", "huber", "quantile", "poisson"] | None = None
    splitter: Literal["best", "random", "auto"] | None = Field(
        None, description="`random` tries one threshold per feature. `auto` is `random` unless many targets are tied."
    )
    alpha: OpenUnitFraction = Field(0.9, description="The alpha-quantile of the `quantile` and `huber` losses.")
    n_estimators: int | None = Field(
        None,
        ge=1,
        le=MAX_ESTIMATORS,
        description="The number of boosting rounds. If omitted, this and other defaults adapt to the dataset.",
    )
    learning_rate: float | None = Field(None, gt=0, le=10)
    subsample: float | None = Field(None, gt=0, le=1, description="The fraction of rows sampled per round.")
    l2_regularization: NonNegativeFloat | None = None
    n_iter_no_change: int | None = Field(
        None,
        ge=1,
        le=MAX_ESTIMATORS,
        description="Stop after this many rounds without a lower validation loss. An explicit null disables this.",
    )
    validation_fraction: OpenUnitFraction | None = None
    tol: NonNegativeFloat | None = Field(None, description="The minimum improvement in validation loss.")

    def resolve(self, shape: Shape, path: str = "spec") -> Self:
        if self.loss is not None and (self.loss == "log_loss") != bool(shape.classes):
            task = "classification" if shape.classes else "regression"
            raise make_field_error(path, "loss", f"`loss` = {self.loss!r} does not support {task}.")
        if self.loss == "poisson" and shape.min_target < 0:
            message = f"Poisson loss requires non-negative targets, but the minimum is {shape.min_target:g}."
            raise make_field_error(path, "loss", message)
        may_stop_early = self.n_iter_no_change is not None or self.is_unset("n_iter_no_change")
        is_adaptive = self.n_estimators is None and may_stop_early
        spec = self.with_defaults(**self._choose_adaptive_defaults(shape)) if is_adaptive else self
        spec = spec.with_defaults(
            n_estimators=100,
            n_iter_no_change=None,
            loss="log_loss" if shape.classes else "squared_error",
            splitter="best",
            validation_fraction=0.15,
            max_levels=32,
            learning_rate=0.1,
            subsample=1.0,
            l2_regularization=1.0,
            max_depth=None if self.max_leaf_nodes else 6,
            tol=1e-5 if shape.classes else 0.0,
        )
        return BaseTreeSpec.resolve(spec, shape, path)

    def _choose_adaptive_defaults(self, shape: Shape) -> dict[str, Any]:
        """Return defaults for early stopping: subsampling, and a learning rate that grows with the cost of a round."""
        is_small = shape.row_count < _SMALL_DATASET_ROWS
        is_large = shape.row_count >= 200_000
        is_wide_multiclass = len(shape.classes) > 2 and shape.feature_count >= 32 and shape.row_count < 50_000
        can_stop_early = shape.row_count >= _MIN_ROWS_FOR_EARLY_STOPPING
        # Random thresholds smooth the fit, which helps with few rows, or with many weakly informative features.
        prefers_random = can_stop_early and (is_small or is_wide_multiclass)
        is_random = prefers_random if self.splitter is None else self.splitter != "best"
        max_features = max(3, round((0.6 if is_random else 0.25) * shape.feature_count))
        random_splitter = "auto" if self.loss in ("quantile", "absolute_error", "huber") else "random"
        defaults = {
            "splitter": random_splitter if is_random else "best",
            "subsample": 0.9 if shape.row_count >= 100 and not is_large else 1.0,
            "max_features": max_features if max_features < shape.feature_count and not is_large else "all",
            "max_depth": None if self.max_leaf_nodes else 4 if is_small else 5 if shape.row_count < 50_000 else 6,
        }
        if not can_stop_early:
            return defaults | {"n_estimators": 100}
        round_cost = max(1, shape.row_count / 10_000) * max(1, len(shape.classes) / 3)
        learning_rate = self.learning_rate or round(min(0.25, 0.04 * round_cost**0.4), 2)
        return defaults | {
            # L2 shrinks small leaves more smoothly than a minimum leaf size. Hessians decrease with the class count.
            "l2_regularization": round(16 / max(2, len(shape.classes)), 2),
            "validation_fraction": 0.25 if is_small else 0.15,
            "learning_rate": learning_rate,
            "n_estimators": max(100, min(5000, round(80 / learning_rate))),
            "n_iter_no_change": max(10, min(200, round(3 / learning_rate))),
        }

    def count_fits(self) -> int:
        return self.n_estimators or 1
