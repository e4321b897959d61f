"""The stored predictions of an ensemble's members on held-out rows."""

from dataclasses import dataclass, field, replace
from typing import Any

from ...arrays import FloatArray, IntArray
from ...ensembles.core.serializable import Serializable
from ...ensembles.models.calibrators import SoftmaxCalibrator
from ...ensembles.models.voting import VotingRule
from ...ensembles.solvers.recalibration import ProbabilityCalibrator


@dataclass(frozen=True, eq=False)
class MemberPredictions(
    Serializable,
    tag="inside",
    keys={
        "member_weights": "says",
        "voting_rule": "rule",
        "member_count": "copies",
        "learning_curve": "curve",
        "calibrator": "correction",
    },
):
    """The predictions of a model and, recursively, of its members on a sample of the held-out rows."""

    predictions: FloatArray  # (n_rows, n_outputs); NaN for a row that it trained on, or whose fold lacks this member
    members: dict[str, MemberPredictions] = field(default_factory=dict)
    member_weights: FloatArray | None = None  # (n_members, n_rows), for a vote
    voting_rule: VotingRule | None = None
    member_count: int = 0  # the size of a homogeneous ensemble, of which `members` may list only the first
    learning_curve: list[dict[str, Any]] | None = None
    calibrator: SoftmaxCalibrator | ProbabilityCalibrator | None = None  # applied to the vote; without its base model

    def take(self, indices: IntArray) -> MemberPredictions:
        """Return the rows at `indices`."""
        members = {name: member.take(indices) for name, member in self.members.items()}
        weights = None if self.member_weights is None else self.member_weights[:, indices]
        return replace(self, predictions=self.predictions[indices], members=members, member_weights=weights)
