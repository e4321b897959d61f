"""Small datasets, specs and fitting helpers for the learner tests."""

import numpy as np
from ensemblery.analysis.evaluation.options import Evaluation
from ensemblery.analysis.training import train_and_evaluate
from ensemblery.ensembles.core.context import FitContext
from ensemblery.ensembles.core.data import FeatureMatrix, TrainingData
from ensemblery.ensembles.specs import Shape, parse_spec, plan

TASK_CLASS_COUNTS = {"regression": 0, "binary": 2, "multiclass": 3}
LINEAR_SPEC, TREE_SPEC, KNN_SPEC = {"kind": "linear"}, {"kind": "tree"}, {"kind": "knn"}

# The smallest spec of each kind that still learns.
LEAF_SPECS = {
    "tree": {**TREE_SPEC, "max_depth": 4},
    "linear": LINEAR_SPEC,
    "knn": KNN_SPEC,
    "svm": {"kind": "svm"},
    "mlp": {"kind": "mlp", "hidden_layer_sizes": [6], "max_iter": 15},
    "random_forest": {"kind": "random_forest", "n_estimators": 10},
    "extra_trees": {"kind": "extra_trees", "n_estimators": 10},
    "gradient_boosting": {"kind": "gradient_boosting", "n_estimators": 10, "learning_rate": 0.3, "max_depth": 3},
}
PARENT_SPEC_FACTORIES = {
    "voting": lambda child: {"kind": "voting", "estimators": [child, LEAF_SPECS["tree"]]},
    "stacking": lambda child: {"kind": "stacking", "estimators": [child, LEAF_SPECS["tree"]], "cv": 2},
    "blending": lambda child: {"kind": "blending", "estimators": [child, LEAF_SPECS["tree"]]},
    "bagging": lambda child: {"kind": "bagging", "estimator": child, "n_estimators": 3},
    "adaboost": lambda child: {"kind": "adaboost", "estimator": child, "n_estimators": 2, "cv": 0},
}
SPECS_BY_KIND = {**LEAF_SPECS, **{kind: make_spec(LINEAR_SPEC) for kind, make_spec in PARENT_SPEC_FACTORIES.items()}}
SPECS_BY_KIND["search"] = {"kind": "search", "estimator": TREE_SPEC, "params": {"max_depth": [1, 4]}, "cv": 2}


def make_feature_matrix(values, category_counts=None):
    values = np.asarray(values, float).reshape(len(values), -1)
    if category_counts is None:
        category_counts = [0] * values.shape[1]
    return FeatureMatrix(values, np.array(category_counts, np.int64))


def make_training_data(values, target, class_count=0, category_counts=None, **options):
    return TrainingData.from_matrix(
        make_feature_matrix(values, category_counts),
        np.asarray(target),
        class_names=tuple(map(str, range(class_count))),
        **options,
    )


def make_mixed_dataset(row_count, class_count, seed=0):
    """Return five columns: an informative numeric and categorical (with NaNs), noise, a constant, and all NaN."""
    rng = np.random.default_rng(seed)
    number = rng.normal(size=row_count)
    category = rng.integers(4, size=row_count)
    target = 2 * number + np.array([1.5, -1.5, 0.5, -0.5])[category] + rng.normal(0, 0.2, row_count)
    if class_count:
        target = np.digitize(target, [0] if class_count == 2 else [-1, 1])
    values = np.column_stack(
        [100 + 10 * number, category, rng.normal(size=row_count), [7] * row_count, [np.nan] * row_count]
    )
    values[:, :3][rng.random((row_count, 3)) < 0.03] = np.nan
    return make_training_data(values, target, class_count, category_counts=[0, 4, 0, 0, 0])


def resolve_spec_for_data(spec, data):
    return plan(parse_spec(spec), Shape(len(data), len(data.column_indices), data.class_names, data.target.min())).spec


def fit_from_spec(spec, data, **context_options):
    return FitContext(**context_options).fit(resolve_spec_for_data(spec, data), data)


def train_from_spec(spec, data, columns=None, context=None, **evaluation_options):
    resolved = resolve_spec_for_data(spec, data)
    return train_and_evaluate(resolved, data, context or FitContext(), Evaluation(**evaluation_options), columns)


def assert_valid_predictions(predictions, row_count, class_count):
    assert predictions.shape == (row_count, class_count or 1)
    assert predictions.dtype == np.float64
    assert np.isfinite(predictions).all()
    if class_count:
        assert predictions.min() >= 0
        np.testing.assert_allclose(predictions.sum(axis=1), 1, atol=1e-6)


DEGENERATE_DATASETS = {
    "one row": lambda: make_training_data([1], [5]),
    "two rows, two classes": lambda: make_training_data([1, 2], [0, 1], 2),
    "three rows, three classes": lambda: make_training_data([1, 2, 3], [0, 1, 2], 3),
    "one class of two": lambda: make_training_data(range(9), [1] * 9, 2),
    "a constant target": lambda: make_training_data(range(9), [0.1] * 9),
    "a constant column": lambda: make_training_data([3] * 12, [0, 0, 1] * 4, 2),
    "an all-missing column": lambda: make_training_data([np.nan] * 12, range(12)),
    "one group": lambda: make_training_data(range(12), [0, 1] * 6, 2, groups=np.zeros(12, np.int64)),
    "one timestamp": lambda: make_training_data(range(12), range(12), times=np.zeros(12)),
    "huge numbers": lambda: make_training_data(np.arange(-9, 9) * 1e300, np.arange(18) * 1e100),
    "tiny numbers": lambda: make_training_data(np.arange(18) * 1e-300, np.arange(18) * 1e-100),
    "extreme weights": lambda: make_training_data(range(18), [0, 1] * 9, 2, sample_weight=np.logspace(-30, 30, 18)),
}
