"""Dense numeric features for the non-tree learners: imputation, standardization, one-hot and target encoding."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import BoolArray, FloatArray, IntArray
from ..core.context import FitContext
from ..core.data import FeatureMatrix, TrainingData
from ..core.model import Model
from ..core.serializable import Serializable
from ..core.threads import parallel_map
from .target_encoding import TargetEncoder, fit_target_encoder

# A categorical column that would exceed any of these limits is target-encoded.
_MAX_ONE_HOT_CATEGORIES = 100
_MAX_ONE_HOT_FEATURES = 2000
_MAX_ONE_HOT_VALUES = 2**27  # rows times one-hot features

MAX_Z_SCORE = 1e12  # keeps all downstream sums finite
_MAX_BATCH_VALUES = 2**19


@dataclass(frozen=True, eq=False)
class Standardizer(
    Serializable,
    tag="scaling",
    keys={"scaled_columns": "varying", "std": "deviation", "missing_indicator_columns": "flagged"},
):
    """Outputs the mean-imputed z-scores of the non-constant columns, followed by missing-value indicators."""

    scaled_columns: IntArray
    mean: FloatArray  # aligned with `scaled_columns`, as is `std`
    std: FloatArray
    missing_indicator_columns: IntArray  # the columns that are missing in some, but not all, training rows

    @classmethod
    def from_values(cls, values: FloatArray, sample_weight: FloatArray) -> Standardizer:
        """Fit to `values`, (n_rows, n_columns), in which NaN is missing."""
        mean, std = np.zeros((2, values.shape[1]))
        missing_counts = np.zeros(values.shape[1], np.int64)
        for index, column in enumerate(np.asfortranarray(values).T):
            missing_counts[index] = np.isnan(column).sum()
            is_finite = np.isfinite(column)
            finite_rows = slice(None) if is_finite.all() else is_finite  # a slice avoids a copy
            mean[index], std[index] = compute_mean_and_std(column[finite_rows], sample_weight[finite_rows])
        scaled_columns = np.flatnonzero(std)
        indicator_columns = np.flatnonzero((missing_counts > 0) & (missing_counts < len(values)))
        return cls(scaled_columns, mean[scaled_columns], std[scaled_columns], indicator_columns)

    @property
    def feature_count(self) -> int:
        return len(self.scaled_columns) + len(self.missing_indicator_columns)

    def transform_into(self, values: FloatArray, output: FloatArray) -> None:
        """Transform `values`, (n_rows, n_columns), into the first `feature_count` columns of `output`."""
        scaled_count = len(self.scaled_columns)
        unscaled = values if scaled_count == values.shape[1] else values[:, self.scaled_columns]
        z_scores = output[:, :scaled_count]
        with np.errstate(over="ignore"):
            np.subtract(unscaled, self.mean, out=z_scores)
            z_scores /= self.std
        z_scores[np.isnan(z_scores)] = 0
        z_scores.clip(-MAX_Z_SCORE, MAX_Z_SCORE, out=z_scores)
        if len(self.missing_indicator_columns):
            output[:, scaled_count : self.feature_count] = np.isnan(values[:, self.missing_indicator_columns])


def compute_mean_and_std(values: FloatArray, sample_weight: FloatArray) -> tuple[float, float]:
    """Compute the weighted mean and standard deviation without overflow. Constant `values` give a std of exactly 0."""
    minimum, maximum = (values.min(), values.max()) if len(values) else (0.0, 0.0)
    if minimum == maximum:
        return minimum, 0.0
    scale = max(-minimum, maximum)
    scaled_values = values / scale
    weights = sample_weight / sample_weight.sum()
    mean = (scaled_values * weights).sum()
    return scale * mean, scale * np.sqrt(((scaled_values - mean) ** 2 * weights).sum())


@dataclass(frozen=True, eq=False)
class FeatureEncoder(
    Serializable,
    tag="encoding",
    keys={
        "numeric_columns": "numbers",
        "target_encoder": "statistics",
        "scaler": "scaling",
        "one_hot_columns": "categories",
        "category_offsets": "starts",
        "one_hot_feature_indices": "places",
        "feature_count": "width",
    },
):
    """Outputs standardized numeric columns and target encodings, then one-hot features (missing is a category)."""

    numeric_columns: IntArray  # ascending; here and in `one_hot_columns`, a column drawn twice occurs twice
    target_encoder: TargetEncoder | None
    scaler: Standardizer
    one_hot_columns: IntArray
    category_offsets: IntArray  # (n_one_hot_columns + 1,): each column's offset in `one_hot_feature_indices`
    # For each column, the output index of each category, of unseen and of missing; -1 if absent from training.
    one_hot_feature_indices: IntArray
    feature_count: int

    @cached_property
    def _has_unique_numeric_columns(self) -> bool:
        return bool(np.diff(self.numeric_columns).all())

    def get_source_columns(self) -> IntArray:
        """Return the input column of each encoded feature, (feature_count,)."""
        scaler_sources = self.numeric_columns
        if self.target_encoder is not None:
            scaler_sources = np.concatenate([scaler_sources, self.target_encoder.source_columns])
        scaler_inputs = np.concatenate([self.scaler.scaled_columns, self.scaler.missing_indicator_columns])
        category_sources = np.repeat(self.one_hot_columns, np.diff(self.category_offsets))
        return np.concatenate([scaler_sources[scaler_inputs], category_sources[self.one_hot_feature_indices >= 0]])

    def transform(self, matrix: FeatureMatrix, cross_fitted_encodings: FloatArray | None = None) -> FloatArray:
        """Return the encoded features, (n_rows, feature_count). Training rows pass `cross_fitted_encodings`."""
        uses_all_columns = len(self.numeric_columns) == matrix.values.shape[1] and self._has_unique_numeric_columns
        numeric_values = matrix.values if uses_all_columns else matrix.values[:, self.numeric_columns]
        if cross_fitted_encodings is not None:
            numeric_values = np.hstack([numeric_values, cross_fitted_encodings])
        elif self.target_encoder is not None:
            numeric_values = np.hstack([numeric_values, self.target_encoder.transform(matrix)])
        features = np.zeros((len(matrix), self.feature_count))
        self.scaler.transform_into(numeric_values, features)
        if len(self.one_hot_columns):
            missing_codes = np.diff(self.category_offsets) - 1
            codes = np.fmin(matrix.values[:, self.one_hot_columns], missing_codes).astype(np.int64)  # replaces NaN
            feature_indices = self.one_hot_feature_indices[self.category_offsets[:-1] + codes]
            has_feature = feature_indices >= 0
            features[np.nonzero(has_feature)[0], feature_indices[has_feature]] = 1
        return features


def fit_feature_encoder(data: TrainingData, context: FitContext) -> tuple[FeatureEncoder, FloatArray]:
    """Return the fitted encoder and the encoded training rows, (n_rows, feature_count), without constant columns."""
    matrix = data.matrix
    columns = np.sort(data.column_indices)
    is_numeric = matrix.category_counts[columns] == 0
    numeric_columns = columns[is_numeric]
    observed_masks = {column: _find_observed_codes(matrix, column) for column in columns[~is_numeric]}
    cardinalities = [(int(observed_masks[column].sum()), column) for column in columns[~is_numeric]]
    one_hot_columns, target_encoded_columns = _choose_encodings(cardinalities, len(data))

    uses_all_columns = np.array_equal(numeric_columns, np.arange(len(matrix.category_counts)))
    numeric_values = np.asarray(matrix.values if uses_all_columns else matrix.values[:, numeric_columns], np.float64)
    target_encoder = cross_fitted_encodings = None
    if target_encoded_columns:
        target_encoder, cross_fitted_encodings = fit_target_encoder(
            data, np.sort(target_encoded_columns), context.make_child("levels", 0)
        )
        numeric_values = np.hstack([numeric_values, cross_fitted_encodings])
    scaler = Standardizer.from_values(numeric_values, data.sample_weight)
    is_observed = np.concatenate([np.zeros(0, bool), *(observed_masks[column] for column in one_hot_columns)])
    encoder = FeatureEncoder(
        numeric_columns,
        target_encoder,
        scaler,
        one_hot_columns=np.array(one_hot_columns, np.int64),
        category_offsets=np.cumsum([0, *(len(observed_masks[column]) for column in one_hot_columns)]),
        one_hot_feature_indices=np.where(is_observed, scaler.feature_count + np.cumsum(is_observed) - 1, -1),
        feature_count=scaler.feature_count + int(is_observed.sum()),
    )
    return encoder, encoder.transform(matrix, cross_fitted_encodings)


def _find_observed_codes(matrix: FeatureMatrix, column: int) -> BoolArray:
    """Return which codes occur in a categorical column, (n_categories + 2,). The last two are unseen and missing."""
    missing_code = matrix.category_counts[column] + 1
    codes = np.fmin(matrix.values[:, column], missing_code).astype(np.int64)
    return np.bincount(codes, minlength=missing_code + 1) > 0


def _choose_encodings(cardinalities: list[tuple[int, int]], row_count: int) -> tuple[list[int], list[int]]:
    """Partition (cardinality, column) pairs into one-hot and target-encoded columns, dropping constant ones."""
    remaining_feature_count = min(_MAX_ONE_HOT_FEATURES, _MAX_ONE_HOT_VALUES // row_count)
    one_hot_columns = []
    target_encoded_columns = []
    for cardinality, column in sorted(cardinalities):
        if 1 < cardinality <= max(2, min(remaining_feature_count, _MAX_ONE_HOT_CATEGORIES)):
            one_hot_columns.append(column)
            remaining_feature_count -= cardinality
        elif cardinality > 1:
            target_encoded_columns.append(column)
    return one_hot_columns, target_encoded_columns


@dataclass(frozen=True, eq=False)
class EncodedModel(Model, keys={"encoder": "encoding"}):
    """The base class of models over encoded features. It predicts in batches of rows, to bound memory use."""

    encoder: FeatureEncoder

    @abstractmethod
    def predict_encoded(self, features: FloatArray) -> FloatArray:
        """Return predictions, (n_rows, n_outputs), for encoded features, (n_rows, encoder.feature_count)."""

    @property
    @abstractmethod
    def working_values_per_row(self) -> int:
        """The approximate number of temporary values that `predict_encoded` allocates for each row."""

    def predict(self, matrix: FeatureMatrix, thread_count: int = 1) -> FloatArray:
        batch_size = max(16, _MAX_BATCH_VALUES // (self.encoder.feature_count + self.working_values_per_row))
        if len(matrix) <= batch_size:
            return self.predict_encoded(self.encoder.transform(matrix))

        def predict_batch(start: int) -> FloatArray:
            return self.predict_encoded(self.encoder.transform(matrix.take(slice(start, start + batch_size))))

        return np.concatenate(parallel_map(predict_batch, range(0, len(matrix), batch_size), thread_count))
