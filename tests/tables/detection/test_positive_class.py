import numpy as np
import pytest
from ensemblery.errors import InputError
from ensemblery.tables.detection.positive_class import choose_positive_index


@pytest.mark.parametrize(
    ("classes", "row_counts", "requested", "expected"),
    [
        (("fraud", "legit"), (1, 9), None, 0),
        (("good", "risky"), (9, 1), None, 1),
        (("a", "b"), (5, 5), None, 1),
        ((1, 2), (1, 9), None, 0),
        ((0, 1), (1, 9), None, 1),
        ((-1, 1), (1, 9), None, 1),
        ((False, True), (1, 9), None, 1),
        (("No", "YES"), (1, 9), None, 1),
        (("ja", "nein"), (9, 1), None, 0),
        (("fraud", "legit"), (1, 9), "Legit", 1),
        (("A", "a"), (9, 1), "A", 0),
        ((0, 1), (9, 1), "0", 0),
        ((0, 1), (9, 1), 0.0, 0),
        ((False, True), (9, 1), False, 0),
    ],
)
def test_the_positive_class_is_the_requested_or_true_or_rarer_one(classes, row_counts, requested, expected):
    assert choose_positive_index(classes, np.repeat([0, 1], row_counts), requested) == expected


@pytest.mark.parametrize(
    ("classes", "reason"), [(("a", "b"), "'c'"), (("a", "b", "c"), "3 classes"), ((), "regression")]
)
def test_an_invalid_positive_class_is_rejected(classes, reason):
    with pytest.raises(InputError, match=f"positive_class: .*{reason}"):
        choose_positive_index(classes, np.array([0, 1]), "c")
