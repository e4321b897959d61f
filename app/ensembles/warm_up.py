"""Compile the kernels, or load them from the cache, before the first request or job needs them."""

import numpy as np

from .core.context import FitContext
from .core.data import FeatureMatrix, TrainingData
from .models import dense_kernels
from .models.tree_ensemble import TreeEnsembleModel
from .preprocessing.tree_features import TreeFeatures
from .specs.base import Shape
from .specs.trees import GradientBoostingSpec, RandomForestSpec
from .trees.binning import MAX_BINS, Binning
from .trees.nodes import Tree, pack_leaf


def _make_tiny_matrix() -> FeatureMatrix:
    return FeatureMatrix(np.arange(8.0)[:, None], np.zeros(1, np.int64))


def warm_up_prediction() -> None:
    features = TreeFeatures(Binning(np.full((1, MAX_BINS), np.inf), np.zeros(1, bool)))
    stump = Tree(np.array([pack_leaf(0, 1)]), np.ones(1, np.float32), np.zeros(1), np.zeros(1, np.uint16))
    TreeEnsembleModel.from_trees(features, [stump], np.zeros(1), 1, "identity").predict(_make_tiny_matrix())
    dense_kernels.warm_up_kernels()


def warm_up_fitting() -> None:
    data = TrainingData.from_matrix(_make_tiny_matrix(), np.arange(8.0))
    for spec in (RandomForestSpec(n_estimators=1), GradientBoostingSpec(n_estimators=1)):
        result = FitContext().fit(spec.resolve(Shape(len(data), 1)), data)
        if result.predict_out_of_bag is not None:
            list(result.predict_out_of_bag())
