"""Conversion of a fitted scikit-learn forest classifier to ONNX, for the ONNX Runtime peers."""

from collections import defaultdict

import numpy as np
from onnx import TensorProto, helper

IR_VERSION = 10
ML_OPSET_VERSION = 3  # the last with TreeEnsembleClassifier, which scikit-learn's own converter emits


def convert_forest(forest):
    """Return a serialized graph from float32 `rows` (n_rows, n_features) to `labels` and `probabilities`."""
    attributes = defaultdict(list)
    for tree_index, estimator in enumerate(forest.estimators_):
        for name, values in _get_tree_attributes(estimator.tree_, tree_index, len(forest.estimators_)).items():
            attributes[name] += values.tolist()
    node = helper.make_node(
        "TreeEnsembleClassifier",
        ["rows"],
        ["labels", "probabilities"],
        domain="ai.onnx.ml",
        classlabels_int64s=forest.classes_.astype(np.int64).tolist(),
        **attributes,
    )
    inputs = [helper.make_tensor_value_info("rows", TensorProto.FLOAT, [None, forest.n_features_in_])]
    outputs = [
        helper.make_tensor_value_info("labels", TensorProto.INT64, [None]),
        helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, [None, forest.n_classes_]),
    ]
    graph = helper.make_graph([node], "forest", inputs, outputs)
    opsets = [helper.make_opsetid("ai.onnx.ml", ML_OPSET_VERSION)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString()


def _get_tree_attributes(tree, tree_index, tree_count):
    is_leaf = tree.children_left < 0
    leaf_ids = np.flatnonzero(is_leaf)
    leaf_weights = tree.value[leaf_ids, 0] / tree_count
    if leaf_weights.shape[1] == 2:  # ONNX Runtime takes a single score as the probability of the second class
        leaf_weights = leaf_weights[:, 1:]
    score_count = leaf_weights.shape[1]
    # Round down, so that a float32 input compares as it does with the float64 threshold.
    thresholds = tree.threshold.astype(np.float32)
    thresholds = np.where(thresholds > tree.threshold, np.nextafter(thresholds, -np.inf), thresholds)
    return {
        "nodes_treeids": np.full(tree.node_count, tree_index),
        "nodes_nodeids": np.arange(tree.node_count),
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": tree.feature.clip(0),
        "nodes_values": thresholds,
        "nodes_truenodeids": tree.children_left.clip(0),
        "nodes_falsenodeids": tree.children_right.clip(0),
        "class_treeids": np.full(leaf_weights.size, tree_index),
        "class_nodeids": leaf_ids.repeat(score_count),
        "class_ids": np.tile(np.arange(score_count), len(leaf_ids)),
        "class_weights": leaf_weights.ravel(),
    }
