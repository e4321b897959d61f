"""Targets, weights and features."""

import json

import numpy as np
import pytest
from ensemblery.errors import InputError
from ensemblery.tables import ColumnRoles, prepare_features, prepare_training_set, read_frame, select_columns

SHOP_CSV = """id,size,wood,day,hours,site,y
1,1.5,ash,2024-03-25,1,north,no
2,2.5,elm,2024-04-04,2,north,yes
3,,ash,2024-04-05,0,south,no
4,1e200,yew,2024-05-01,1,south,
5,1e200,,2024-05-01,3,,yes
"""


def test_training_set_has_expected_arrays(make_training_set):
    training_set = make_training_set(SHOP_CSV, " Y", weight="HOURS", group="site", time="day")
    assert (training_set.task, training_set.class_names) == ("classification", ("no", "yes"))
    assert (training_set.row_indices.tolist(), training_set.target.tolist(), training_set.weight.tolist()) == (
        [0, 1, 4],
        [0, 1, 1],
        [1, 2, 3],
    )
    assert training_set.groups[0] == training_set.groups[1] != training_set.groups[2]
    assert (np.diff(training_set.times) / 86_400).tolist() == [10, 27]
    assert training_set.schema.feature_names == [
        "size",
        "wood",
        "day (time)",
        "day (month)",
        "day (day)",
        "day (weekday)",
    ]
    assert training_set.schema.feature_columns == ["size", "wood", *["day"] * 4]
    assert (training_set.category_counts.tolist(), training_set.schema.category_names[1]) == (
        [0, 2, 0, 0, 0, 0],
        ("ash", "elm"),
    )
    np.testing.assert_array_equal(
        training_set.values[::2], [[1.5, 0, 19807, 3, 25, 0], [1e100, np.nan, 19844, 5, 1, 2]]
    )
    codes = {warning.code for warning in training_set.warnings}
    assert codes == {"rows_without_target", "rows_without_weight", "id_column", "group_column"}


def test_select_columns_needs_only_the_profile(read_content):
    selection = select_columns(read_content(SHOP_CSV).profile, ColumnRoles("hours", exclude=["Site"]))
    assert (selection.task, selection.row_count, selection.min_target) == ("regression", 5, 0)
    assert (selection.features, selection.feature_count) == (("size", "wood", "day", "y"), 7)


@pytest.mark.parametrize(
    ("labels", "task", "classes"),
    [
        ([10, 2, 10], None, (2, 10)),
        ([0.5, 1.0, 0.5], None, (0.5, 1)),
        ([True, False, True], None, (False, True)),
        (["10", "2", "10"], None, ("2", "10")),
        (["true", "false", "true"], None, ("false", "true")),
        ([3, 1, 2], "classification", (1, 2, 3)),
        ([3, 1, 2], None, ()),
    ],
)
def test_labels_keep_their_type(read_content, labels, task, classes):
    table = read_content(json.dumps([{"x": row, "y": label} for row, label in enumerate(labels)]))
    for actual_classes in (
        select_columns(table.profile, ColumnRoles("y", task)).classes,
        prepare_training_set(table, ColumnRoles("y", task)).classes,
    ):
        assert [(label, type(label)) for label in actual_classes] == [(label, type(label)) for label in classes]


@pytest.mark.parametrize(
    ("roles", "field", "expected_message"),
    [
        (ColumnRoles("sise"), "target", "Did you mean 'size'"),
        (ColumnRoles("day"), "target", "dates"),
        (ColumnRoles("size"), "target", "limit"),
        (ColumnRoles("wood", "regression"), "task", "'ash'"),
        (ColumnRoles("y", weight="wood"), "weight", "numbers"),
        (ColumnRoles("hours", weight="size"), "weight", "missing"),
        (ColumnRoles("hours", weight="hours"), "weight", "is the target"),
        (ColumnRoles("y", exclude=["colour"]), "exclude", "'colour'"),
        (ColumnRoles("y", time="site"), "evaluation.time", "dates or numbers"),
        (ColumnRoles("y", exclude=["id", "size", "wood", "day", "hours", "site"]), None, "No column is left"),
    ],
)
def test_invalid_roles_are_rejected(read_content, roles, field, expected_message):
    with pytest.raises(InputError, match=expected_message) as error_info:
        select_columns(read_content(SHOP_CSV).profile, roles)
    assert error_info.value.faults[0].field == field


@pytest.mark.parametrize(
    ("columns", "roles", "expected_message"),
    [
        ({"y": [1, 1]}, {}, "only one value"),
        ({"y": list(range(1001))}, {"task": "classification"}, "too many"),
        ({"y": [1, 2], "w": [1, -1]}, {"weight": "w"}, "negative"),
        ({"y": [1, 2], "w": [1, 0]}, {"weight": "w"}, "fewer than two"),
        ({"y": [1, 2], "t": [1, None]}, {"time": "t"}, "missing"),
        ({"y": [1, 2], "g": [1, 1]}, {"group": "g"}, "one group"),
    ],
)
def test_degenerate_targets_and_weights_are_rejected(columns, roles, expected_message):
    with pytest.raises(InputError, match=expected_message):
        prepare_training_set(read_frame({"x": np.arange(len(columns["y"])), **columns}), ColumnRoles("y", **roles))


def test_last_feature_is_never_excluded():
    _, schema, warnings = prepare_features(read_frame({"same": [1] * 20, "code": [f"c{index}" for index in range(20)]}))
    assert (schema.column_names, [warning.column for warning in warnings]) == (["code"], ["same"])
    assert schema.encode_rows([{"code": "c1"}])[0].tolist() == [[1]]


@pytest.mark.parametrize("row_count", [60, 20_000])
def test_leaking_column_has_warning(row_count):
    generator = np.random.default_rng(0)
    amount = generator.normal(size=row_count)
    churned = amount > np.sort(amount)[-20]
    non_leaking_columns = {
        "noise": generator.normal(size=row_count),
        "useful": amount + generator.normal(size=row_count),
        "shop": [f"s{shop}" for shop in generator.integers(row_count // 2, size=row_count)],
        "same_mostly": np.arange(row_count) == 0,
    }
    leaking_columns = {
        "left_on": np.where(churned, generator.normal(size=row_count), np.nan),
        "status": np.where(churned, generator.choice(["gone", "lost"], row_count), "here"),
    }
    for target, expected_leaks in ((churned, leaking_columns), (amount, {"in_cents": np.exp(amount)})):
        training_set = prepare_training_set(
            read_frame({**non_leaking_columns, **expected_leaks, "y": target}), ColumnRoles("y")
        )
        assert [warning.column for warning in training_set.warnings if warning.code == "target_leak"] == list(
            expected_leaks
        )
