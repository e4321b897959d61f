import numpy as np
import pytest
from ensemblery.analysis.evaluation.duplicates import find_duplicates
from ensemblery.analysis.training import train_and_evaluate
from ensemblery.ensembles.core.context import FitContext
from support.learning import KNN_SPEC, SPECS_BY_KIND, TREE_SPEC, make_training_data, resolve_spec_for_data

GENERATOR = np.random.default_rng(0)
RANDOM_FEATURES = GENERATOR.normal(size=(400, 10))
RANDOM_LABELS = GENERATOR.integers(2, size=400)
SEARCH_SPEC = {"kind": "search", "estimator": KNN_SPEC, "params": {"n_neighbors": [1, 9]}}


def train_on_rows(spec, row_indices):
    data = make_training_data(RANDOM_FEATURES[row_indices], RANDOM_LABELS[row_indices], 2)
    return train_and_evaluate(resolve_spec_for_data(spec, data), data, FitContext(), full_analysis=True)


@pytest.mark.parametrize("spec", [TREE_SPEC, SPECS_BY_KIND["random_forest"], SEARCH_SPEC])
def test_frequent_duplicates_do_not_leak_random_labels(spec):
    result = train_on_rows(spec, np.tile(np.arange(400), 3))
    assert result.metrics["accuracy"] < 0.58
    assert [warning.code for warning in result.warnings] == ["copies_kept_together"]


def test_warning_for_few_duplicates_gives_score_of_unique_rows():
    result = train_on_rows(TREE_SPEC, np.r_[np.arange(400), np.arange(60)])
    (warning,) = result.warnings
    expected_auc = result.held_out.take(np.arange(60, 400)).compute_scores()["roc_auc"]
    assert warning.message.startswith("60 of the 460 rows")
    assert warning.message.endswith(f"{expected_auc:.3f}.")


def test_rows_equal_by_chance_are_not_duplicates():
    generator = np.random.default_rng(1)
    low_cardinality = generator.integers(3, size=(2000, 5))
    assert find_duplicates(make_training_data(low_cardinality, low_cardinality.sum(axis=1))) is None
    product_attributes = RANDOM_FEATURES[generator.integers(200, size=2000)]  # all determined by one hidden key
    assert find_duplicates(make_training_data(product_attributes, generator.integers(2, size=2000), 2)) is None
    assert find_duplicates(make_training_data(RANDOM_FEATURES, RANDOM_LABELS, 2)) is None


def test_rows_distinguished_only_by_key_column_are_not_duplicates():
    shop_ids = np.tile(np.arange(400), 5)
    values = np.column_stack([shop_ids, shop_ids % 3])
    assert find_duplicates(make_training_data(values, RANDOM_LABELS[shop_ids], 2, category_counts=[400, 0])) is None
