import numpy as np
import pytest
from ensemblery.tables import ColumnRoles, prepare_training_set, read_frame, select_columns

ROW_COUNT = 600


def select_target(values, name="y", **roles):
    table = read_frame({"x": np.arange(len(values)) / 7, name: values})
    return select_columns(table.profile, ColumnRoles(name, **roles))


def draw_codes(codes, probabilities=None):
    return np.random.default_rng(0).choice(codes, ROW_COUNT, p=probabilities)


@pytest.mark.parametrize(
    ("codes", "probabilities"),
    [
        (range(10), None),
        ([1, 2, 3], [0.33, 0.4, 0.27]),
        ([0, 1, 2], [0.7, 0.2, 0.1]),
        ([-1, 0, 1], None),
        ([1, 2, 3, 5, 6, 7], [0.33, 0.35, 0.08, 0.06, 0.04, 0.14]),
        (range(1, 8), [0.36, 0.48, 0.06, 0.01, 0.02, 0.03, 0.04]),
    ],
)
def test_integer_codes_are_classes_and_the_warning_names_the_override(codes, probabilities):
    selection = select_target(draw_codes(codes, probabilities))
    assert (selection.task, selection.classes) == ("classification", tuple(codes))
    (warning,) = selection.warnings
    assert (warning.code, warning.column) == ("task_inferred", "y")
    assert "set `task` to regression" in warning.message


@pytest.mark.parametrize("mean", [0.3, 1, 2, 5, 30])
@pytest.mark.parametrize("zero_fraction", [0, 0.5])
def test_poisson_counts_are_regression_targets(mean, zero_fraction):
    generator = np.random.default_rng(1)
    counts = generator.poisson(mean, ROW_COUNT) * (generator.random(ROW_COUNT) >= zero_fraction)
    assert select_target(counts).task == "regression"


@pytest.mark.parametrize("values", [[99, 199, 499], range(18, 30), [0.5, 1, 1.5], range(100)])
def test_prices_and_measurements_are_regression_targets(values):
    assert select_target(draw_codes(values)).task == "regression"


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("status_code", [200, 404, 500], "classification"),
        ("priceClass", range(40), "classification"),
        ("class_size", range(10), "regression"),
        ("n_types", range(10), "regression"),
        ("bedrooms", range(1, 5), "regression"),
    ],
)
def test_the_name_overrides_the_distribution(name, values, expected):
    assert select_target(draw_codes(values), name).task == expected


def test_an_explicit_task_has_no_warning():
    selection = select_target(draw_codes(range(10)), task="regression")
    assert (selection.task, selection.warnings) == ("regression", [])


@pytest.mark.parametrize(
    ("common", "rare", "expected"),
    [("legit", "fraud", "fraud"), ("a", "b", "b"), ("yes", "no", "yes"), (4, 2, 2), (2, 4, 4), (1, 0, 1)],
)
def test_the_profile_gives_the_positive_class_that_training_chooses(common, rare, expected):
    table = read_frame({"x": np.arange(10) / 7, "y": [common] * 7 + [rare] * 3})
    prepared = prepare_training_set(table, ColumnRoles("y"))
    assert (
        select_columns(table.profile, ColumnRoles("y")).positive_class
        == prepared.classes[prepared.positive_index]
        == expected
    )


def test_the_positive_class_is_unresolved_if_zero_weights_could_change_it():
    table = read_frame({"x": np.arange(5) / 7, "w": [0, 0, 1, 1, 1], "y": list("aaabb")})
    assert select_columns(table.profile, ColumnRoles("y", weight="w")).positive_class is None
