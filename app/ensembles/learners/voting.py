"""Voting: every member trains on all rows."""

import numpy as np

from ..core.context import FitContext
from ..core.data import TrainingData
from ..core.model import FitResult, Model
from ..models.voting import VotingModel, average_importances
from ..solvers.recalibration import SigmoidCalibrator
from ..solvers.stacking import fit_members
from ..specs import VotingSpec


def fit(spec: VotingSpec, data: TrainingData, context: FitContext) -> FitResult:
    members = fit_members(spec.estimators, data, context)
    weights = np.array(spec.weights or [1.0] * len(members))
    weights /= weights.max()
    model = VotingModel(tuple(member.model for member in members), weights, spec.voting, spec.member_names)
    details = {
        "member_weights": dict(zip(spec.member_names, (weights / weights.sum()).tolist(), strict=True)),
        "members": {name: member.details for name, member in zip(spec.member_names, members, strict=True)},
    }
    importances = average_importances(members, weights)
    return FitResult(apply_sharpness(model, spec.sharpness, data.output_count), importances, details=details)


def apply_sharpness(model: VotingModel, sharpness: float | None, class_count: int) -> Model:
    """Return `model` with its probabilities raised to the power `sharpness` and renormalized."""
    return model if sharpness is None else SigmoidCalibrator(model, 0.0, sharpness, np.zeros(class_count))
