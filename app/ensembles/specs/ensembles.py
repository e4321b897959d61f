"""Specs of the meta-estimators, which accept any spec as a member."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field

from .base import (
    BaseSpec,
    FeatureSampleSize,
    RowSampleSize,
    Shape,
    make_field_error,
    require_classification,
    resolve_sample_size,
)
from .base_learners import CalibrationFolds, LinearSpec, check_calibration_cv
from .trees import MAX_ESTIMATORS, OpenUnitFraction, TreeSpec, check_bagging_parameters

if TYPE_CHECKING:
    from .base import Spec

MAX_MEMBERS = 1000
_MIN_ROWS_PER_LEAF_FOR_IN_SAMPLE_CALIBRATION = 50


class NamedMembersSpec(BaseSpec):
    is_single_task = False

    estimators: list[Spec] = Field(
        min_length=1, max_length=MAX_MEMBERS, description="The base estimators. `name` defaults to `kind`."
    )

    def resolve_members(self, shape: Shape, path: str) -> Self:
        """Return this spec with every member resolved and uniquely named."""
        used_names: set[str] = set()
        for index, member in enumerate(self.estimators):
            if member.name in used_names:
                message = f"Another member is already named {member.name!r}."
                raise make_field_error(f"{path}.estimators.{index}", "name", message)
            if member.name is not None:
                used_names.add(member.name)
        members = []
        for index, member in enumerate(self.estimators):
            name = member.name or member.kind
            suffix = 1
            while member.name is None and name in used_names:
                suffix += 1
                name = f"{member.kind}_{suffix}"
            used_names.add(name)
            members.append(member.with_defaults(name=name).resolve(shape, f"{path}.estimators.{index}"))
        return self.model_copy(update={"estimators": members})

    @property
    def member_names(self) -> tuple[str, ...]:
        return tuple(member.name or member.kind for member in self.estimators)

    def count_fits(self) -> int:
        return sum(member.count_fits() for member in self.estimators)


class VotingSpec(NamedMembersSpec):
    """Soft or hard voting over different estimators, each fitted on all rows."""

    kind: Literal["voting"] = "voting"
    voting: Literal["soft", "hard"] = Field(
        "soft", description="`soft` averages probabilities or values. `hard` returns each class's fraction of votes."
    )
    weights: list[Annotated[float, Field(ge=0, le=1e12)]] | None = Field(
        None, max_length=MAX_MEMBERS, description="The weight of each estimator. Default: uniform."
    )
    sharpness: float | None = Field(
        None, ge=0.1, le=10, description="An exponent (inverse temperature) applied to the averaged probabilities."
    )

    def resolve(self, shape: Shape, path: str = "spec") -> Self:
        if self.voting == "hard":
            require_classification(shape, path, "voting", self.voting)
        if self.sharpness is not None:
            require_classification(shape, path, "sharpness", self.sharpness)
        if self.weights is not None and len(self.weights) != len(self.estimators):
            counts = f"{len(self.estimators)} estimators and {len(self.weights)} weights"
            raise make_field_error(path, "weights", f"Each estimator needs one weight, but there are {counts}.")
        if self.weights is not None and not any(self.weights):
            raise make_field_error(path, "weights", "`weights` needs at least one weight above 0.")
        return self.resolve_members(shape, path)


class StackedEnsembleSpec(NamedMembersSpec):
    """The fields that stacking and blending share."""

    final_estimator: Spec | None = Field(
        None, description="The estimator that combines the base estimators. Default: `linear` with an L2 penalty."
    )
    passthrough: bool = Field(False, description="Whether `final_estimator` is also trained on the original features.")
    stack_method: Literal["decision_function", "predict_proba"] | None = Field(
        None, description="Classification only: train `final_estimator` on log-odds (the default) or probabilities."
    )

    def resolve_final_estimator(self, shape: Shape, path: str) -> Self:
        """Return this spec with `final_estimator` and `stack_method` resolved. The members must be resolved."""
        if "final_estimator" in self.member_names:
            member_path = f"{path}.estimators.{self.member_names.index('final_estimator')}"
            raise make_field_error(member_path, "name", "The name 'final_estimator' is reserved.")
        if self.stack_method is not None:
            require_classification(shape, path, "stack_method", self.stack_method)
        meta_feature_count = len(self.estimators) * (len(shape.classes) if len(shape.classes) > 2 else 1)
        shape = replace(shape, feature_count=meta_feature_count + (shape.feature_count if self.passthrough else 0))
        estimator = self.final_estimator or (LinearSpec() if shape.classes else LinearSpec(alpha=1.0))
        spec = self.model_copy(update={"final_estimator": estimator.resolve(shape, f"{path}.final_estimator")})
        return spec.with_defaults(stack_method="decision_function") if shape.classes else spec

    def count_final_fits(self) -> int:
        return self.final_estimator.count_fits() if self.final_estimator else 1


class StackingSpec(StackedEnsembleSpec):
    """Stacked generalization: a final estimator is trained on the out-of-fold predictions of the base estimators."""

    kind: Literal["stacking"] = "stacking"
    cv: int = Field(
        5, ge=2, le=100, description="The number of shuffled folds. The base estimators are then refitted on all rows."
    )

    def resolve(self, shape: Shape, path: str = "spec") -> Self:
        return self.resolve_members(shape, path).resolve_final_estimator(shape, path)

    def count_fits(self) -> int:
        return (self.cv + 1) * super().count_fits() + self.count_final_fits()


class BlendingSpec(StackedEnsembleSpec):
    """Stacking with one holdout set: the base estimators are fitted once, and the final estimator on the holdout."""

    kind: Literal["blending"] = "blending"
    holdout: OpenUnitFraction = Field(0.25, description="The fraction of rows held out to train `final_estimator`.")

    def resolve(self, shape: Shape, path: str = "spec") -> Self:
        holdout_row_count = max(1, round(self.holdout * shape.row_count))
        spec = self.resolve_members(replace(shape, row_count=max(1, shape.row_count - holdout_row_count)), path)
        return spec.resolve_final_estimator(replace(shape, row_count=holdout_row_count), path)

    def count_fits(self) -> int:
        return super().count_fits() + self.count_final_fits()


class BaggingSpec(BaseSpec):
    """Fits one estimator on random subsets of rows and features: bagging, pasting, random subspaces or patches."""

    is_single_task = False

    kind: Literal["bagging"] = "bagging"
    estimator: Spec | None = Field(None, description="The base estimator. Default: a fully grown decision tree.")
    n_estimators: int | None = Field(
        None, ge=1, le=MAX_ESTIMATORS, description="The number of base estimators. Default: 100 for trees, else 10."
    )
    max_samples: RowSampleSize = Field("all", description="The number or fraction of rows drawn for each estimator.")
    bootstrap: bool = Field(True, description="Whether rows are drawn with replacement. False gives pasting.")
    max_features: FeatureSampleSize = Field(
        "all", description="The number or fraction of features drawn for each estimator."
    )
    bootstrap_features: bool = Field(False, description="Whether features are drawn with replacement.")
    voting: Literal["soft", "hard"] = Field("soft", description="`soft` averages probabilities. `hard` counts votes.")

    def resolve(self, shape: Shape, path: str = "spec") -> Self:
        check_bagging_parameters(self.max_samples, self.bootstrap, self.voting, shape, path)
        feature_count = resolve_sample_size(self.max_features, shape.feature_count)
        if feature_count > shape.feature_count:
            message = f"`max_features` cannot draw {feature_count} features from {shape.feature_count}."
            raise make_field_error(path, "max_features", message)
        row_count = min(resolve_sample_size(self.max_samples, shape.row_count), shape.row_count)
        bag_shape = replace(shape, row_count=row_count, feature_count=feature_count)
        estimator = (self.estimator or TreeSpec()).resolve(bag_shape, f"{path}.estimator")
        spec = self.model_copy(update={"estimator": estimator})
        return spec.with_defaults(n_estimators=100 if isinstance(estimator, TreeSpec) else 10)

    def count_fits(self) -> int:
        return (self.n_estimators or 1) * (self.estimator.count_fits() if self.estimator else 1)


class AdaBoostSpec(BaseSpec):
    """AdaBoost (SAMME or AdaBoost.R2): each round increases the sample weights of the poorly predicted rows."""

    kind: Literal["adaboost"] = "adaboost"
    estimator: Spec | None = Field(None, description="The base estimator. Default: a decision stump.")
    n_estimators: int = Field(
        50,
        ge=1,
        le=MAX_ESTIMATORS,
        description="The maximum number of rounds. Boosting stops at a perfect fit or a chance-level estimator.",
    )
    learning_rate: float = Field(1.0, ge=1e-12, le=1000, description="Multiplies each estimator's weight.")
    loss: Literal["linear", "square", "exponential"] | None = Field(
        None, description="Regression only: the loss used to update the sample weights. Default: `linear`."
    )
    cv: CalibrationFolds = None

    def resolve(self, shape: Shape, path: str = "spec") -> Self:
        if self.loss is not None and shape.classes:
            message = f"`loss` = {self.loss!r} is for regression, but the task is classification."
            raise make_field_error(path, "loss", message)
        check_calibration_cv(self.cv, shape, path)
        estimator = (self.estimator or TreeSpec(max_depth=1)).resolve(shape, f"{path}.estimator")
        spec = self.model_copy(update={"estimator": estimator})
        if not shape.classes:
            return spec.with_defaults(loss="linear", cv=0)
        leaf_count = shape.row_count
        if isinstance(estimator, TreeSpec):
            leaf_count = min(estimator.max_leaf_nodes or leaf_count, 2 ** min(estimator.max_depth or 64, 64))
        # With many rows for each leaf the ensemble cannot overfit, so the training rows can calibrate it.
        min_row_count = _MIN_ROWS_PER_LEAF_FOR_IN_SAMPLE_CALIBRATION * leaf_count * self.n_estimators
        return spec.with_defaults(cv=0 if shape.row_count >= min_row_count else 3)

    def count_fits(self) -> int:
        return (1 + (self.cv or 0)) * self.n_estimators * (self.estimator.count_fits() if self.estimator else 1)
