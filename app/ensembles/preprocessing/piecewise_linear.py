"""Piecewise linear encoding of numeric features at their quantiles (Gorishniy et al., 2022)."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...arrays import FloatArray, IntArray
from ..core.serializable import Serializable

_CLIP_Z_SCORE = 4.0
_MAX_SEGMENTS = 768
_MAX_ENCODED_VALUES = 2**27  # rows times segments
_QUANTILE_SAMPLE_SIZE = 8192
_MIN_SEGMENT_WIDTH = 1e-4


@dataclass(frozen=True, eq=False)
class PiecewiseLinearEncoder(
    Serializable, tag="ramps", keys={"source_features": "sources", "lower_bounds": "lows", "upper_bounds": "highs"}
):
    """Each output is one input feature clipped to a segment. The first outputs span the full range of each feature."""

    source_features: IntArray  # (n_segments,), as are the bounds
    lower_bounds: FloatArray
    upper_bounds: FloatArray

    @classmethod
    def from_features(cls, features: FloatArray, numeric_count: int, bin_count: int) -> Self:
        """Split each of the first `numeric_count` standardized features into at most `bin_count` quantile segments."""
        row_count, feature_count = features.shape
        bin_count = min(bin_count, min(_MAX_SEGMENTS, _MAX_ENCODED_VALUES // row_count) // max(1, numeric_count))
        source_features = [np.arange(feature_count)]
        lower_bounds = [np.full(feature_count, -_CLIP_Z_SCORE)]
        upper_bounds = [np.full(feature_count, _CLIP_Z_SCORE)]
        if bin_count > 1 and numeric_count:
            sample = features[:: math.ceil(row_count / _QUANTILE_SAMPLE_SIZE), :numeric_count]
            feature_quantiles = np.quantile(sample, np.linspace(0, 1, bin_count + 1), axis=0, method="nearest").T
            for feature, quantiles in enumerate(feature_quantiles):
                edges = quantiles[np.diff(quantiles, prepend=-np.inf) > _MIN_SEGMENT_WIDTH]
                if len(edges) > 2:
                    source_features.append(np.full(len(edges) - 1, feature))
                    lower_bounds.append(edges[:-1])
                    upper_bounds.append(edges[1:])
        return cls(np.concatenate(source_features), np.concatenate(lower_bounds), np.concatenate(upper_bounds))

    def transform(self, features: FloatArray) -> FloatArray:
        """Encode `features`, (n_rows, n_features), as (n_rows, n_segments)."""
        encoded = features.take(self.source_features, axis=1)
        return np.minimum(np.maximum(encoded, self.lower_bounds, out=encoded), self.upper_bounds, out=encoded)
