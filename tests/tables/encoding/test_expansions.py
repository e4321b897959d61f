"""Lists give a feature for each item, and compound codes a feature for each part."""

import json
import random
import uuid

import numpy as np
import pyarrow as pa
import pytest
from ensemblery.errors import InputError
from ensemblery.tables import ColumnRoles, InputSchema, ReadOptions, prepare_training_set, read_frame
from ensemblery.tables.encoding.expansions import MAX_ITEM_FEATURES
from numpy.testing import assert_array_equal

ROW_COUNT = 400
COLOURS = ["red", "blue", "green", "black", "navy blue", "grey", "rosé", "brown"]
GIVEN_NAMES = ["John", "Mary", "Ann", "James", "Lee", "Omar", "Wei", "Eva"]
SURNAMES = ["Smith", "Jones", "Lee", "Khan", "James", "Weber", "Rossi", "Silva"]


def generate_cells(make_cell, row_count=ROW_COUNT):
    generator = random.Random(0)
    return [make_cell(generator, row) for row in range(row_count)]


def train_on_cells(cells, name="x", **options):
    columns = {name: cells, "size": np.arange(len(cells)) % 7, "y": np.arange(len(cells)) % 2}
    return prepare_training_set(read_frame(columns, ReadOptions(**options)), ColumnRoles("y"))


def encode_cell(schema, cell):
    """Return the features of the column `x` by name, and the warnings."""
    values, warnings = schema.encode_rows([{"x": cell, "size": 1}])
    return dict(zip(schema.feature_names[:-1], values[0].tolist(), strict=False)), warnings


SELECTIONS = generate_cells(lambda generator, _: generator.sample(COLOURS, generator.randint(1, 5)))
CABINS = generate_cells(lambda rng, _: f"{rng.choice('ABCDEF')}/{rng.randrange(2000)}/{rng.choice('PS')}")


@pytest.mark.parametrize(
    "format_list",
    [
        *(separator.join for separator in (";", "; ", "|", ",", ", ", "\n", "/")),
        lambda items: f"[{', '.join(items)}]",
        lambda items: f"{{{','.join(items)}}}",
        lambda items: str(np.array(items)),
        lambda items: str(list(np.array(items))),
        str,
        json.dumps,
        list,
    ],
)
def test_each_item_has_an_indicator_on_every_input_path(format_list):
    cells = list(map(format_list, SELECTIONS))
    training_set = train_on_cells(cells)
    schema = InputSchema.from_json(training_set.schema.to_json())
    features = dict(zip(schema.feature_names, training_set.values.T.tolist(), strict=True))
    assert features.keys() == {"x (item count)", "size", *(f"x (has {colour})" for colour in COLOURS)}
    assert features["x (item count)"] == list(map(len, SELECTIONS))
    for colour in COLOURS:
        assert features[f"x (has {colour})"] == [colour in items for items in SELECTIONS]
    for request_cells in (cells, SELECTIONS):
        columns = {"x": request_cells, "size": features["size"]}
        rows = pa.table(columns).to_pylist()
        for values, warnings in (
            schema.encode_frame(columns),
            schema.encode_columnar(columns),
            schema.encode_rows(rows),
        ):
            assert_array_equal(values, training_set.values)
            assert not warnings
        assert_array_equal(schema.encode_rows(rows[:3])[0], training_set.values[:3])


def test_list_encoding_ignores_order_spacing_case_and_unseen_items():
    schema = train_on_cells([*map(";".join, SELECTIONS), None]).schema
    expected, _ = encode_cell(schema, "red;blue")
    assert {name for name, value in expected.items() if value} == {"x (item count)", "x (has red)", "x (has blue)"}
    for cell in (" Blue ; RED;", "red;blue;red", "blue, red", "['blue', 'red']", ["blue", None, "red"]):
        assert encode_cell(schema, cell) == (expected, [])
    features, [warning] = encode_cell(schema, ["red", "mauve", "blue"])
    assert features == expected
    assert (warning.code, warning.column) == ("unseen_level", "x")
    assert "'mauve'" in warning.message
    for cell in (None, "", []):
        features, warnings = encode_cell(schema, cell)
        assert_array_equal(list(features.values()), [np.nan] + [0] * len(COLOURS))
        assert not warnings
    for cell in ([["red"]], {"red": True}):
        with pytest.raises(InputError, match="Row 0, column 'x'"):
            encode_cell(schema, cell)


def test_feature_count_is_bounded_and_rare_items_are_known():
    cells = generate_cells(lambda rng, _: ";".join(f"tag{tag}" for tag in rng.sample(range(300), 4)))
    schema = train_on_cells(cells).schema
    items = schema.inputs[0].levels
    features, warnings = encode_cell(schema, [items[-1], items[0]])
    assert len(features) == MAX_ITEM_FEATURES + 2
    assert (features["x (rarest item)"], features[f"x (has {items[0]})"], warnings) == (len(items) - 1, 1, [])


def test_each_part_of_a_code_is_a_feature():
    schema = train_on_cells(CABINS).schema
    expected = {"x (part 1)": 1, "x (part 2)": 12, "x (part 3)": 0}
    assert schema.category_counts.tolist() == [6, 0, 2, 0]
    for cell in ("B/12/P", " b / 012 / p", ["B", 12, "P"]):
        assert encode_cell(schema, cell) == (expected, [])
    for cell, expected_values, code in [
        ("Z/12/P", [6, 12, 0], "unseen_level"),
        ("B/x/P", [1, np.nan, 0], "unseen_format"),
        ("B/12", [np.nan] * 3, "unseen_format"),
        (None, [np.nan] * 3, "unseen_missing"),
    ]:
        features, warnings = encode_cell(schema, cell)
        assert_array_equal(list(features.values()), expected_values)
        assert [(warning.code, warning.column) for warning in warnings] == [(code, "x")]


@pytest.mark.parametrize(
    ("make_cell", "expected_parts"),
    [
        (lambda rng, _: f"{rng.choice(['AB', 'CD'])}-{rng.randrange(999):03}-{rng.choice('XYZ')}", [1, 2, 3]),
        (lambda rng, _: f"{rng.choice(['AB', 'CD'])}-{rng.randrange(99999)}/{rng.choice('XYZ')}", [1, 2, 3]),
        (lambda rng, _: f"SKU_{rng.choice('ABC')}_{rng.uniform(1, 9):.1f}", [2, 3]),
        (lambda rng, _: f"({rng.uniform(40, 50):.4f}, {rng.uniform(-9, 9):.4f})", [1, 2]),
        (lambda rng, row: f"{rng.choice(['EU', 'US'])}-{2020 + row // 100}-{row * 7:05}", [1]),
        (lambda rng, row: f"{rng.choice(['EU', 'US'])}-{row * 37 % ROW_COUNT:05}", [1]),
    ],
)
def test_constant_parts_and_row_counters_are_not_features(make_cell, expected_parts):
    schema = train_on_cells(generate_cells(make_cell)).schema
    assert schema.feature_names == [*(f"x (part {number})" for number in expected_parts), "size"]


def test_frequent_codes_are_also_a_category():
    cells = generate_cells(lambda rng, _: f"{rng.choice('ABC')}-{rng.randrange(10)}")
    training_set = train_on_cells(cells)
    assert training_set.schema.category_counts.tolist() == [3, 0, 30, 0]
    assert training_set.values[:, 2].tolist() == [sorted(set(cells)).index(cell) for cell in cells]


PLAIN_CELLS = {
    "name": lambda rng, _: f"{rng.choice(SURNAMES)}, {rng.choice(GIVEN_NAMES)}",
    "address": lambda rng, row: "Apt 1, " * (row % 2) + f"{row} Main St, {rng.choice(SURNAMES)}ton, NV",
    "sentence": lambda rng, _: "It was {}, then {}, but {} now.".format(*rng.sample(COLOURS, 3)),
    "id": lambda _, row: f"C-{row:04}",
    "repeated_id": lambda rng, _: f"C-{rng.randrange(60):04}",
    "id_with_year": lambda _, row: f"ORD-{2020 + row // 100}-{row:04}",
    "id_with_sorted_prefix": lambda _, row: f"{'AB'[row // 200]}-{row % 200:04}",
    "uuid": lambda rng, _: str(uuid.UUID(int=rng.getrandbits(128), version=4)),
    "telephone": lambda rng, _: f"{rng.choice([212, 415])}-{rng.randrange(200, 999)}-{rng.randrange(9999):04}",
    "url": lambda rng, _: "https://example.com/" + "/".join(rng.sample(COLOURS[:4], rng.randint(1, 3))),
    "email": lambda rng, _: f"{rng.choice(GIVEN_NAMES)}.{rng.choice(SURNAMES)}@example.de",
    "few_values": lambda rng, _: rng.choice(["N/A", "Self-emp-not-inc", "Self-emp-inc", "Local-gov", "State-gov"]),
    "few_with_slash": lambda rng, _: rng.choice(["Black/African American", "White", "Hispanic/Latino", "N/A"]),
    "amount_range": lambda rng, _: rng.choice(["$0 - $24,999", "$25,000 - $49,999", "$50,000 - $99,999", "$150,000+"]),
    "interval": lambda rng, _: rng.choice(["[0, 10)", "[10, 20)", "[20, 30)"]),
}


@pytest.mark.parametrize("make_cell", PLAIN_CELLS.values(), ids=PLAIN_CELLS)
def test_other_cells_with_separators_are_not_split(make_cell):
    assert train_on_cells(generate_cells(make_cell)).schema.feature_names in (["x", "size"], ["size"])


def test_declared_category_id_name_and_first_reader_version_prevent_splitting():
    assert train_on_cells(CABINS * 2, reader_version=1).schema.feature_names == ["x", "size"]
    assert train_on_cells(CABINS, types={"x": "category"}).schema.feature_names == ["x", "size"]
    assert train_on_cells(CABINS, name="order_id").schema.feature_names == ["size"]
