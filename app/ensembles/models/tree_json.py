"""The JSON description of a fitted tree, with the dataset's column, category and class names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...arrays import FloatArray
from ..preprocessing.tree_features import TreeFeatures
from ..trees import nodes
from ..trees.binning import MAX_BINS, MISSING_BIN
from ..trees.nodes import Tree


def tree_to_json(
    tree: Tree,
    features: TreeFeatures,
    feature_names: Sequence[str],
    category_names: Sequence[Sequence[Any] | None],
    classes: Sequence[Any] | None,
    has_probabilities: bool,
    max_depth: int | None,
) -> dict[str, Any]:
    """Return the nodes of `tree` in breadth-first order. A split at `max_depth` has null children."""
    bin_edges = features.get_bin_edges()
    source_columns = features.get_source_columns()
    queue = [(0, 0)]  # (node index, depth)
    entries = []
    for node_id, (node_index, depth) in enumerate(queue):
        node = int(tree.nodes[node_index])
        entry: dict[str, Any] = {"id": node_id, "depth": depth, "share": float(f"{tree.cover[node_index]:.6g}")}
        entries.append(entry)
        if node < 0:
            entry |= _describe_leaf(tree, node, classes, has_probabilities)
            continue
        feature = nodes.unpack_feature(node)
        left_index = node_index + nodes.unpack_offset(node)
        entry["feature"] = feature_names[source_columns[feature]]
        if nodes.is_categorical_split(node):
            bitset = tree.nodes[left_index + 2 :][: nodes.count_bitset_words(MAX_BINS)]  # follows the two children
            entry |= _describe_categorical_split(bitset.tolist(), category_names[feature] or ())
        else:
            entry |= _describe_numeric_split(node, bin_edges[feature])
            if feature >= len(features.binning.edges):
                entry["statistic"] = "the mean target of the row's level"
        if max_depth is not None and depth >= max_depth:
            entry |= {"left": None, "right": None}
        else:
            entry |= {"left": len(queue), "right": len(queue) + 1}
            queue += [(left_index, depth + 1), (left_index + 1, depth + 1)]
    return {"nodes": entries}


def _describe_leaf(tree: Tree, node: int, classes: Sequence[Any] | None, has_probabilities: bool) -> dict[str, Any]:
    start = nodes.unpack_offset(node)
    stop = start + nodes.unpack_value_count(node)
    output_indices = tree.output_indices[start:stop].tolist()
    values = tree.leaf_values[start:stop].tolist()
    if not classes:
        return {"value": values[0]}
    if not has_probabilities:
        return {"class": classes[output_indices[0]], "value": values[0]}
    labels = [str(label).lower() if isinstance(label, bool) else str(label) for label in classes]
    probabilities = dict.fromkeys(labels, 0.0)
    probabilities |= {labels[index]: value for index, value in zip(output_indices, values, strict=True)}
    if len(labels) == 2:
        probabilities[labels[0]] = 1 - values[0]
    return {"probabilities": probabilities}


def _describe_numeric_split(node: int, bin_edges: FloatArray) -> dict[str, Any]:
    """Describe a split that sends values <= threshold left. A null threshold separates only the missing values."""
    last_left_bin = nodes.unpack_threshold(node) + nodes.missing_goes_right(node)
    has_threshold = last_left_bin != MISSING_BIN and np.isfinite(bin_edges[last_left_bin - 1])
    return {
        "threshold": float(bin_edges[last_left_bin - 1]) if has_threshold else None,
        "missing": "right" if nodes.missing_goes_right(node) else "left",
    }


def _describe_categorical_split(bitset: Any, categories: Sequence[Any]) -> dict[str, Any]:
    """Describe a split whose `bitset` has one bit for missing values, one for each category, and one for unseen."""
    sides = ["right" if nodes.is_in_bitset(bitset, bin_index) else "left" for bin_index in range(len(categories) + 2)]
    return {
        "left_levels": [category for category, side in zip(categories, sides[1:-1], strict=True) if side == "left"],
        "missing": sides[MISSING_BIN],
        "unseen": sides[-1],
    }
