"""The evaluation data that is stored beside a model, so that reports work after its dataset is deleted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from ..arrays import FloatArray, IntArray
from ..ensembles.core.data import TrainingData
from ..ensembles.core.serializable import Serializable
from .evaluation.fingerprints import Fingerprints
from .evaluation.held_out import HeldOutPredictions
from .members.predictions import MemberPredictions

if TYPE_CHECKING:
    from .training import TrainingResult

_MIN_SAMPLE_ROWS = 20
_MAX_SAMPLE_ROWS = 500
_MAX_SAMPLE_CELLS = 100_000


@dataclass(frozen=True, eq=False)
class EvaluationArtifacts(
    Serializable,
    tag="evidence",
    keys={
        "dataset_row_indices": "dataset_rows",
        "baseline_prediction": "trivial",
        "member_predictions": "inside",
        "member_sample_indices": "inside_rows",
        "sample_features": "sample",
    },
):
    """Contains targets and real rows, so it is never exported. Most fields are None under the evaluation `none`."""

    dataset_row_indices: IntArray  # the dataset index of each row of the training matrix
    fingerprints: Fingerprints
    baseline_prediction: FloatArray  # (n_outputs,)
    held_out: HeldOutPredictions | None
    out_of_bag: HeldOutPredictions | None
    member_predictions: MemberPredictions | None
    member_sample_indices: IntArray | None  # the index in `held_out` of each row of `member_predictions`
    sample_features: FloatArray | None  # a sample of the held-out rows, for partial dependence
    sample_weight: FloatArray | None

    @classmethod
    def from_training_result(
        cls, result: TrainingResult, data: TrainingData, dataset_row_indices: IntArray, group_names: Sequence[str] = ()
    ) -> Self:
        sample_size = max(_MIN_SAMPLE_ROWS, min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // len(data.table.category_counts)))
        sample = None if result.held_out is None else result.held_out.sample_rows(sample_size)
        return cls(
            dataset_row_indices,
            Fingerprints.from_rows(data.matrix.values, data.target, result.groups, group_names),
            result.baseline_prediction,
            result.held_out,
            result.out_of_bag,
            result.member_predictions,
            result.member_sample_indices,
            None if sample is None else data.table.values[sample.row_indices],
            None if sample is None else sample.weight,
        )
