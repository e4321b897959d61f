"""Collection of member predictions and learning curves on held-out rows, while the fold models exist."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ...arrays import BoolArray, FloatArray
from ...ensembles.core.data import FeatureMatrix
from ...ensembles.core.model import Model
from ...ensembles.models.calibrators import SoftmaxCalibrator
from ...ensembles.models.staged_prediction import count_rounds, predict_staged, slice_trees
from ...ensembles.models.tree_ensemble import TreeEnsembleModel, apply_inverse_link
from ...ensembles.models.voting import ConstantModel, VotingModel, VotingRule, combine_available_predictions
from ...ensembles.solvers.recalibration import ProbabilityCalibrator
from ...ensembles.trees.predictor import add_out_of_bag_scores
from ..evaluation.held_out import HeldOutPredictions
from .predictions import MemberPredictions

_MAX_LISTED_MEMBERS = 50  # a larger homogeneous ensemble lists only its first `SAMPLED_MEMBER_COUNT`
SAMPLED_MEMBER_COUNT = 20
_MIN_SAMPLE_ROWS = 200
_MAX_SAMPLE_ROWS = 4000
_MAX_CELLS_PER_MEMBER = 12_000


@dataclass(frozen=True)
class FoldMemberPredictions:
    """One fold's part of `MemberPredictions`, with staged predictions instead of a learning curve."""

    predictions: FloatArray
    members: Mapping[str, FoldMemberPredictions] = field(default_factory=dict)
    member_weights: dict[str, float] = field(default_factory=dict)
    voting_rule: VotingRule | None = None
    member_count: int = 0
    staged_predictions: dict[int, FloatArray] = field(default_factory=dict)  # by ensemble size
    calibrator: SoftmaxCalibrator | ProbabilityCalibrator | None = None

    @classmethod
    def from_model(
        cls,
        model: Model,
        matrix: FeatureMatrix,
        predictions: FloatArray,
        member_predictions: dict[str, FloatArray] | None = None,
    ) -> Self:
        """Predict `matrix` with each member, recursively. `predictions` and `member_predictions` are reused."""
        if isinstance(model, SoftmaxCalibrator | ProbabilityCalibrator):
            uncalibrated = cls.from_model(model.base_model, matrix, predictions, member_predictions)
            stages = {size: model.apply_calibration(stage) for size, stage in uncalibrated.staged_predictions.items()}
            calibrator = replace(model, base_model=ConstantModel(np.zeros(0)))
            return replace(uncalibrated, staged_predictions=stages, calibrator=calibrator)
        if isinstance(model, TreeEnsembleModel) and model.tree_count > 1:
            is_boosted = model.divisor == 1  # boosted trees fit residuals, so they have no predictions of their own
            result = cls(predictions) if is_boosted else cls.from_homogeneous_ensemble(model, matrix, predictions)
            return replace(result, staged_predictions=_predict_stages(model, matrix, count_rounds(model)))
        if isinstance(model, VotingModel) and not model.member_names:
            result = cls.from_homogeneous_ensemble(model, matrix, predictions)
            return replace(result, staged_predictions=_predict_stages(model, matrix, len(model.members)))
        submodels = model.get_submodels()
        members = {
            name: cls.from_model(submodels[name], matrix, values)
            for name, values in (member_predictions or model.predict_members(matrix)).items()
            if name in submodels
        }
        if isinstance(model, VotingModel):
            weights = dict(zip(model.member_names, model.weights.tolist(), strict=True))
            return cls(predictions, members, weights, model.voting)
        return cls(predictions, members)

    @classmethod
    def from_homogeneous_ensemble(
        cls,
        model: Model,
        matrix: FeatureMatrix,
        predictions: FloatArray,
        get_row_mask: Callable[[int], BoolArray] | None = None,
    ) -> Self:
        """Predict `matrix` with the first members, each only for the rows in `get_row_mask(member_index)` if given."""
        member_count = count_members(model)
        vote = _slice_members(model, member_count if member_count <= _MAX_LISTED_MEMBERS else SAMPLED_MEMBER_COUNT)
        members = {}
        for index, member in enumerate(vote.members):
            if get_row_mask is None:
                members[str(index)] = cls(member.predict(matrix))
            else:
                members[str(index)] = cls(_predict_masked(member, matrix, get_row_mask(index), predictions.shape[1]))
        weights = dict(zip(members, vote.weights.tolist(), strict=True))
        return cls(predictions, members, weights, vote.voting, member_count)


def get_sample_size(output_count: int) -> int:
    """Return the number of held-out rows, over all folds, to collect member predictions for."""
    return int(np.clip(_MAX_CELLS_PER_MEMBER // output_count, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS))


def count_members(model: Model) -> int:
    """Count the trees of a forest, or the submodels of any other model."""
    return model.tree_count if isinstance(model, TreeEnsembleModel) else len(model.get_submodels())


def _slice_members(model: Model, member_count: int) -> VotingModel:
    """Return the first `member_count` members of a forest or a vote, as a vote."""
    if isinstance(model, TreeEnsembleModel):
        trees = tuple(slice_trees(model, index, index + 1) for index in range(member_count))
        return VotingModel(trees, np.ones(member_count), "soft")
    assert isinstance(model, VotingModel)
    return VotingModel(model.members[:member_count], model.weights[:member_count], model.voting)


def predict_masked_vote(model: Model, matrix: FeatureMatrix, masks: BoolArray, output_count: int) -> FloatArray:
    """Return the vote of the first members, each only for its rows in `masks`, (n_members, n_rows)."""
    if isinstance(model, TreeEnsembleModel):
        sums = np.zeros((output_count, len(matrix)))
        vote_counts = np.zeros(len(matrix), np.int32)
        bins = model.features.compute_bins(matrix, 1)
        bitsets = np.packbits(np.ascontiguousarray(masks), axis=1, bitorder="little")
        add_out_of_bag_scores(model.packed_trees, 0, len(masks), bins, 0, len(matrix), bitsets, sums, vote_counts)
        return apply_inverse_link(sums / vote_counts, model.link)
    vote = _slice_members(model, len(masks))
    predictions = [
        _predict_masked(member, matrix, mask, output_count) for member, mask in zip(vote.members, masks, strict=True)
    ]
    return combine_available_predictions(np.array(predictions), vote.weights[:, None], vote.voting)


def _predict_masked(model: Model, matrix: FeatureMatrix, mask: BoolArray, output_count: int) -> FloatArray:
    """Return predictions, (n_rows, output_count), that are NaN outside `mask`."""
    predictions = np.full((len(matrix), output_count), np.nan)
    if mask.any():
        predictions[mask] = model.predict(matrix.take(np.flatnonzero(mask)))
    return predictions


def concatenate_member_predictions(
    folds: Sequence[FoldMemberPredictions], sample: HeldOutPredictions
) -> MemberPredictions:
    """Merge `folds`, whose concatenated rows are those of `sample`. A member is NaN in a fold that lacks it."""

    def get_member(fold: FoldMemberPredictions, name: str) -> FoldMemberPredictions:
        return fold.members.get(name) or FoldMemberPredictions(np.full(fold.predictions.shape, np.nan))

    names = dict.fromkeys(name for fold in folds for name in fold.members)
    members = {
        name: concatenate_member_predictions([get_member(fold, name) for fold in folds], sample) for name in names
    }
    rules = {fold.voting_rule for fold in folds if fold.members}
    rule = rules.pop() if len(rules) == 1 else None
    fold_weights = [[fold.member_weights.get(name, 0) for fold in folds] for name in names]
    return MemberPredictions(
        predictions=np.concatenate([fold.predictions for fold in folds]),
        members=members,
        member_weights=np.repeat(fold_weights, [len(fold.predictions) for fold in folds], axis=1) if rule else None,
        voting_rule=rule,
        member_count=max(fold.member_count for fold in folds),
        learning_curve=_compute_learning_curve([fold.staged_predictions for fold in folds], sample),
        calibrator=folds[0].calibrator,
    )


def _compute_learning_curve(
    fold_stages: Sequence[dict[int, FloatArray]], sample: HeldOutPredictions
) -> list[dict[str, Any]] | None:
    """Score the folds' staged predictions at each ensemble size. A fold that stopped early repeats its last stage."""
    if not all(fold_stages):
        return None
    curve = []
    for size in _make_stage_sizes(max(map(max, fold_stages))):
        predictions = np.concatenate([stages[min(size, max(stages))] for stages in fold_stages])
        curve.append(sample.with_predictions(predictions).compute_curve_point(size))
    return curve


def _make_stage_sizes(max_size: int) -> list[int]:
    """Return 1, 2, 3, 5, 7, 10, 15, 20 and so on, ending with `max_size`."""
    sizes = {step * 10**power // 10 for power in range(len(str(max_size))) for step in (10, 15, 20, 30, 50, 70)}
    return [*sorted(size for size in sizes if size < max_size), max_size]


def _predict_stages(model: Model, matrix: FeatureMatrix, max_size: int) -> dict[int, FloatArray]:
    sizes = _make_stage_sizes(max_size)
    return dict(zip(sizes, predict_staged(model, matrix, sizes), strict=True))
