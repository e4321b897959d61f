from dataclasses import replace

import numpy as np
from ensemblery.analysis.evaluation.unpredicted_classes import make_unpredicted_class_warnings
from support.held_out import make_held_out_predictions


def test_only_classes_with_rows_and_without_predictions_have_warning():
    held_out = make_held_out_predictions([0, 0, 1, 2], np.eye(4)[[0, 0, 0, 2]])
    class_names = ["cat", "dog", "eel", "fox"]
    (warning,) = make_unpredicted_class_warnings(held_out, class_names)
    assert "class 'dog', which has 1 of the 4" in warning.message
    thresholded = replace(held_out, thresholded_classes=np.array([0, 1, 0, 2]))
    assert make_unpredicted_class_warnings(thresholded, class_names) == []
