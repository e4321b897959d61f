"""The feature encoding that `linear`, `svm`, `knn` and `mlp` share."""

from collections.abc import Callable
from dataclasses import dataclass

from ...arrays import Array, FloatArray
from ..core.blas_threads import limit_blas_threads
from ..core.context import FitContext
from ..core.data import TrainingData
from ..core.model import FitResult
from ..models.voting import ConstantModel
from ..preprocessing.encoding import FeatureEncoder, compute_mean_and_std, fit_feature_encoder


@dataclass(frozen=True)
class EncodedData:
    """Training rows encoded for a solver, with at least two distinct targets and one feature."""

    data: TrainingData
    encoder: FeatureEncoder
    features: FloatArray  # (n_rows, n_features)
    sample_weight: FloatArray  # in units of `data.weight_unit`, so that penalties do not depend on the weights' scale

    @property
    def target(self) -> Array:
        """Class indices or standardized values, (n_rows,)."""
        return self.data.class_indices if self.data.class_names else self.standardize_target(self.data.target)

    def standardize_target[Value: (float, FloatArray)](self, values: Value) -> Value:
        mean, std = compute_mean_and_std(self.data.target, self.data.sample_weight)
        return (values - mean) / (std or 1)


def fit_encoded(data: TrainingData, context: FitContext, fit_model: Callable[[EncodedData], FitResult]) -> FitResult:
    """Encode `data` and call `fit_model`. Return a constant model if the target or all features are constant."""
    if data.target.min() < data.target.max():
        encoder, features = fit_feature_encoder(data, context)
        if encoder.feature_count:
            weight = data.sample_weight / data.sample_weight.max()
            weight = weight / weight.mean() if data.weight_unit is None else data.sample_weight / data.weight_unit
            with limit_blas_threads():
                return fit_model(EncodedData(data, encoder, features, weight))
    context.advance_progress()
    return FitResult(ConstantModel.from_data(data))
