import numpy as np
import pytest
from ensemblery.ensembles.models.dense_kernels import (
    DOT_PRODUCT,
    MANHATTAN_DISTANCE,
    SQUARED_EUCLIDEAN_DISTANCE,
    compute_pairwise,
)
from scipy.spatial.distance import cdist

REFERENCE_FUNCTIONS = {
    DOT_PRODUCT: lambda rows, points: rows @ points.T,
    MANHATTAN_DISTANCE: lambda rows, points: cdist(rows, points, "cityblock"),
    SQUARED_EUCLIDEAN_DISTANCE: lambda rows, points: cdist(rows, points, "sqeuclidean"),
}


@pytest.mark.parametrize("metric", REFERENCE_FUNCTIONS)
@pytest.mark.parametrize(("feature_count", "point_count"), [(1, 1), (4, 3), (7, 256), (33, 600)])
def test_pairwise_matches_reference_and_is_batch_invariant(metric, feature_count, point_count):
    rng = np.random.default_rng(0)
    rows, points = rng.normal(size=(20, feature_count)), rng.normal(size=(point_count, feature_count))
    result = compute_pairwise(rows, points.T.copy(), metric)
    np.testing.assert_allclose(result, REFERENCE_FUNCTIONS[metric](rows, points), atol=1e-12)
    np.testing.assert_array_equal(compute_pairwise(rows[13:14].copy(), points.T.copy(), metric), result[13:14])
