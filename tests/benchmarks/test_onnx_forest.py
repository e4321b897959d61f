"""The ONNX Runtime peer computes the same function as the scikit-learn forest that it stands for."""

import runpy

import numpy as np
import onnxruntime
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from support.servers import PROJECT_ROOT

convert_forest = runpy.run_path(PROJECT_ROOT / "benchmarks/onnx_forest.py")["convert_forest"]


@pytest.mark.parametrize("class_count", [2, 3])
def test_converted_forest_matches_scikit_learn(class_count):
    features, labels = make_classification(400, n_classes=class_count, n_informative=4, random_state=0)
    features = features.astype(np.float32)
    forest = RandomForestClassifier(9, min_samples_leaf=3, random_state=0).fit(features[:200], labels[:200])
    actual_labels, probabilities = onnxruntime.InferenceSession(convert_forest(forest)).run(None, {"rows": features})
    np.testing.assert_allclose(probabilities, forest.predict_proba(features), atol=1e-6)
    np.testing.assert_array_equal(actual_labels, forest.predict(features))
