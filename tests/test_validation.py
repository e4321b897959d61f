"""The messages that Pydantic's validation errors are converted to."""

import pytest
from ensemblery import InputError
from ensemblery.services.jobs.jobs import JobRequest
from ensemblery.validation import validate_input


@pytest.mark.parametrize(
    ("spec", "expected_message"),
    [
        ({"min_samples_leaf": 0}, "Must be an integer that is at least 1, or a number that is greater than 0."),
        ({"min_samples_leaf": 1.5}, "Must be an integer, or a number that is less than 1."),
        ({"class_weight": "even"}, "Must be 'balanced', or an object."),
        ({"class_weight": {"a": -1}}, "Must be at least 0."),
        ({"max_depth": 10**5}, "Must be at most 10,000."),
        ({"max_depth": "deep"}, "Must be an integer."),
        ({"depth": 3}, "There is no such field."),
    ],
)
def test_invalid_value_gives_one_message_in_json_terms(spec, expected_message):
    with pytest.raises(InputError) as raised:
        validate_input(JobRequest, {"dataset_id": "iris", "target": "species", "spec": {"kind": "tree", **spec}})
    (error,) = raised.value.faults
    assert error.field.startswith(f"spec.{next(iter(spec))}")
    assert error.message == expected_message
