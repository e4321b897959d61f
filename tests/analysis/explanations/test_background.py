import numpy as np
import pytest
from ensemblery.analysis.explanations.background import make_background
from ensemblery.analysis.explanations.importances import ColumnMapping
from support.learning import LINEAR_SPEC, fit_from_spec, make_training_data


def make_linear_background(data, feature_columns, generator):
    columns = ColumnMapping.from_feature_columns(feature_columns)
    return make_background(fit_from_spec(LINEAR_SPEC, data).model, data, columns, generator)


def test_background_follows_weights_and_contains_no_training_row():
    generator = np.random.default_rng(0)
    values = generator.normal(size=(40, 1)) + generator.normal(0, 0.01, (40, 6))
    values[:, 5] = 2 * values[:, 4]
    data = make_training_data(values, values[:, 0], sample_weight=np.where(values[:, 0] > 0, 9.0, 1.0))
    background = make_linear_background(data, "abcdee", generator)
    assert not {*map(tuple, background)} & {*map(tuple, values)}
    assert background[:, 5].tolist() == (2 * background[:, 4]).tolist()
    assert background.mean(axis=0) == pytest.approx(np.average(values, axis=0, weights=data.sample_weight), abs=0.1)


def test_background_preserves_correlations():
    generator = np.random.default_rng(0)
    values = generator.normal(size=(1000, 1)) + generator.normal(0, 0.3, (1000, 4))
    background = make_linear_background(make_training_data(values, values.sum(axis=1)), "abcd", generator)
    assert not {*map(tuple, background)} & {*map(tuple, values)}
    assert np.corrcoef(background.T) == pytest.approx(np.corrcoef(values.T), abs=0.1)
