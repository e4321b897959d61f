"""Encoding of prediction rows, scoring files and data frames."""

import json
import pickle
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from ensemblery.errors import InputError
from ensemblery.tables import ColumnRoles, InputSchema, ReadOptions, prepare_training_set

US_CSV = (
    "id,price,wood,day,y\n1,1234.5,ash,3/25/2024,a\n2,7.25,Elm,3/4/2023,b\n3,80,2,12/31/2024,a\n4,1,007,1/2/2024,b\n"
)
GERMAN_CSV = "price;wood;day;y\n1.234,5;ash;25.03.2024;a\n7,25;Elm;04.03.2023;b\n"
ROW = {"price": 7.25, "wood": "Elm", "day": "2023-03-04"}


@pytest.fixture
def schema(make_training_set):
    return InputSchema.from_json(json.loads(json.dumps(make_training_set(US_CSV).schema.to_json())))


@pytest.fixture(params=[1, 200], ids=["row-wise", "column-wise"])
def encode_row(request, schema):
    def encode_row(row, schema=schema):
        matrix, warnings = schema.encode_rows([row] * request.param)
        return matrix[-1].tolist(), warnings

    return encode_row


def get_errors(encode_row, *arguments):
    with pytest.raises(InputError) as error_info:
        encode_row(*arguments)
    return error_info.value.faults


@pytest.mark.parametrize(
    "row",
    [
        ROW,
        {"day": "3/4/2023", "wood": " ELM ", "price": " 7.25"},
        {" Price": "7,25", "WOOD": "elm", "day ": "4 March 2023"},
        {**ROW, "price": "$7.25", "day": "2023-03-04T01:00:00+01:00", "id": 9, "Y": "a"},
    ],
)
def test_row_is_encoded_as_in_training(make_training_set, encode_row, row):
    assert encode_row(row) == (make_training_set(US_CSV).values[1].tolist(), [])


@pytest.mark.parametrize("category", [2, 2.0, "2", "2.0"])
def test_category_may_be_a_number(schema, encode_row, category):
    assert schema.category_names[1][int(encode_row({**ROW, "wood": category})[0][1])] == "2"


@pytest.mark.parametrize(
    ("change", "feature", "expected_value", "code", "expected_text"),
    [
        ({"wood": "yew"}, 1, 4, "unseen_level", "yew"),
        ({"wood": 7}, 1, 0, "respelled_level", "7"),
        ({"wood": ""}, 1, np.nan, "unseen_missing", "wood"),
        ({"price": None}, 0, np.nan, "unseen_missing", "price"),
        ({"price": "NA"}, 0, np.nan, "unseen_missing", "price"),
        ({"price": "inf"}, 0, np.nan, "infinite_value", "price"),
        ({"day": None}, 3, np.nan, "unseen_missing", "day"),
        ({"colour": "red"}, 0, 7.25, "extra_column", "colour"),
    ],
)
def test_unusual_cell_is_encoded_with_warning(encode_row, change, feature, expected_value, code, expected_text):
    values, (warning,) = encode_row(ROW | change)
    np.testing.assert_equal(values[feature], expected_value)
    assert warning.code == code
    assert expected_text in warning.message


@pytest.mark.parametrize(
    ("price", "expected_value"), [(1e300, 1e100), (-(10**400), -1e100), ("1.234", 1.234), (1e39, 1e39)]
)
def test_large_numbers_are_clipped(encode_row, price, expected_value):
    assert encode_row({**ROW, "price": price})[0][0] == expected_value


@pytest.mark.parametrize(
    "change",
    [
        *({"price": cell} for cell in ("twelve", "1,234", "12%", True, [1], {"a": 1})),
        *({"day": cell} for cell in ("25/03/2024", "2024-02-30", 45376, "14:30")),
        {"wood": ["ash"]},
    ],
)
def test_invalid_cell_is_rejected(encode_row, change):
    error = get_errors(encode_row, ROW | change)[0]
    assert (error.row, error.column) == (0, next(iter(change)))


@pytest.mark.parametrize("valid_row_count", [0, 3000])
def test_all_invalid_cells_are_reported_together(schema, valid_row_count):
    rows = [ROW] * valid_row_count + [{**ROW, "day": "soon"}, {**ROW, "price": "x", "day": "soon"}, "row"]
    assert [
        (error.row - valid_row_count, error.column, error.value) for error in get_errors(schema.encode_rows, rows)
    ] == [*((0, "day", "soon"), (1, "price", "x"), (1, "day", "soon"), (2, None, None))]


def test_absent_column_error_suggests_similar_name(schema):
    (error,) = get_errors(schema.encode_rows, [ROW, {"prise": 1, "wood": "ash", "day": None}])
    assert (error.row, error.column) == (1, "price")
    assert "'prise'" in error.message
    assert (
        "could each be" in get_errors(schema.encode_rows, [{"Price": 1, "PRICE": 2, "wood": "", "day": ""}])[0].message
    )


def test_names_that_differ_only_in_case_are_distinct(make_training_set):
    schema = make_training_set("a,A,y\n1,2,p\n3,4,q\n").schema
    assert schema.encode_rows([{"A": 2, "a": 1}])[0].tolist() == [[1, 2]]
    assert get_errors(schema.encode_rows, [{"a": 1}])[0].column == "A"


def test_ambiguous_string_is_rejected_regardless_of_other_rows(make_training_set):
    rows = [{**ROW, "price": "1.234,5"}, {**ROW, "price": "1.234"}, {**ROW, "price": 1.234}]
    assert [error.row for error in get_errors(make_training_set(GERMAN_CSV).schema.encode_rows, rows)] == [1]
    integer_schema = make_training_set("count;price;y\n5;1,5;a\n7;2,5;b\n").schema
    assert get_errors(integer_schema.encode_rows, [{"count": "1.234", "price": 1}])[0].column == "count"
    iso_schema = make_training_set("day,y\n2024-01-01,a\n2024-02-02,b\n").schema
    assert [
        error.row for error in get_errors(iso_schema.encode_rows, [{"day": "25/03/2024"}, {"day": "01/02/2024"}])
    ] == [1]


def test_training_rules_apply_to_rows(read_content, encode_row):
    text = "rate,paid,member,y\n12%,0,true,a\n-1,1,false,b\n7%,1,false,b\n"
    schema = prepare_training_set(read_content(text, missing=["-1"]), ColumnRoles("y")).schema
    assert encode_row({"rate": "5%", "paid": True, "member": 1}, schema) == ([0.05, 1, 1], [])
    np.testing.assert_equal(encode_row({"rate": -1, "paid": "false", "member": "FALSE"}, schema), ([np.nan, 0, 0], []))


def test_scoring_file_may_have_another_dialect(make_training_set, schema, write_file):
    np.testing.assert_array_equal(
        schema.encode_file(write_file(GERMAN_CSV.encode("utf-16")))[0], make_training_set(US_CSV).values[:2]
    )
    path = write_file("Scores\nDAY\tnote\tWood\tprice\n2023-03-04\thi\tyew\t7.25\n")
    matrix, warnings = schema.encode_file(path)
    np.testing.assert_array_equal(matrix, schema.encode_rows([{**ROW, "wood": "yew"}])[0])
    assert [warning.code for warning in warnings] == ["title_rows", "extra_column", "unseen_level"]


def test_ambiguous_scoring_file_falls_back_to_training_format(make_training_set, schema, write_file):
    def encode_first_row(schema, text, **options):
        values = schema.encode_file(write_file(text), ReadOptions(**options))[0][0]
        return values[0], values[schema.feature_names.index("day (day)")]

    text = "price;wood;day\n1.234;ash;01/02/2024\n"
    assert encode_first_row(schema, text) == (1.234, 2)
    assert encode_first_row(make_training_set(GERMAN_CSV).schema, text) == (1234, 1)
    assert encode_first_row(schema, text + "7,5;ash;13/02/2024\n") == (1234, 1)
    assert encode_first_row(schema, "price;wood;day;tax\n1.234;ash;01/02/2024;7,5\n") == (1234, 2)
    assert encode_first_row(schema, text, decimal=",", date_order="dmy") == (1234, 1)


def test_scoring_file_errors_have_locations(schema, write_file):
    errors = get_errors(schema.encode_file, write_file("price,wood,day\n1,ash,soon\ntwelve,ash,2024-01-01\n"))
    assert [(error.line, error.column, error.value) for error in errors] == [(3, "price", "twelve"), (2, "day", "soon")]
    assert [error.column for error in get_errors(schema.encode_file, write_file("price,wood\n1,ash\n"))] == ["day"]
    assert "no header" in get_errors(schema.encode_file, write_file("1,ash,2024-01-01\n"))[0].message


@pytest.mark.parametrize("text", ["|a note\nlow., 50, cook\n", "50,cook", "column_3,column_2\ncook,50\n"])
def test_headerless_columns_are_matched_by_position(make_training_set, write_file, text):
    schema = make_training_set("low, 39, clerk\nhigh, 50, cook\n", "column_1").schema
    assert schema.encode_file(write_file(text))[0].tolist() == [[50, 1]]


def test_release_0_1_percentage_rule_is_kept(make_training_set, encode_row, write_file):
    document = make_training_set("rate,y\n12%,a\n50%,b\n").schema.to_json()
    document["inputs"][0] |= {"rule": {"unit": "%"}, "min": 12, "max": 50}
    schema = InputSchema.from_json(document)
    assert encode_row({"rate": "12%"}, schema) == ([12], [])
    assert schema.encode_file(write_file("rate\n12%\n50\n"))[0].tolist() == [[12], [50]]
    workbook = openpyxl.Workbook()
    for row in (["rate"], [0.12], [0.5]):
        workbook.active.append(row)
    workbook.save(path := write_file(""))
    assert "percentage" in get_errors(schema.encode_file, path)[0].message


def test_frames_and_nested_rows_are_encoded(schema, make_training_set):
    frame = pd.DataFrame([ROW]).astype({"wood": "category", "day": "datetime64[ns]"})
    np.testing.assert_array_equal(schema.encode_frame(frame)[0], schema.encode_rows([ROW])[0])
    nested_schema = make_training_set('[{"home": {"rooms": 1}, "y": 1}, {"home": {"rooms": 2}, "y": 2}]').schema
    assert nested_schema.encode_rows([{"home": {"rooms": 3}}, {"home.rooms": 4}])[0].tolist() == [[3], [4]]


def test_pickled_schema_encodes_example_row(schema):
    copy = pickle.loads(pickle.dumps(schema))
    matrix, warnings = copy.encode_rows([schema.get_example_row()])
    assert np.isfinite(matrix).all()
    assert not warnings


def test_importing_tables_loads_no_file_reader():
    script = "import sys, ensemblery.tables; sys.exit(bool({'pyarrow', 'chardet', 'python_calamine'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("training_literals", ["true,false", "WAHR,FALSCH", "1,0"])
@pytest.mark.parametrize("request_literals", ["TRUE,FALSE", "VRAI,FAUX", "1,0"])
def test_localized_boolean_literals_are_equivalent(make_training_set, write_file, training_literals, request_literals):
    true_literal, false_literal = training_literals.split(",")
    training_set = make_training_set("member,y\n" + f"{true_literal},a\n{false_literal},b\n" * 3)
    from_rows = training_set.schema.encode_rows([{"member": cell} for cell in request_literals.split(",")])
    for values, warnings in (
        from_rows,
        training_set.schema.encode_file(write_file("member\n" + request_literals.replace(",", "\n"))),
    ):
        assert (values.tolist(), warnings) == (training_set.values[:2].tolist(), [])


@pytest.mark.parametrize("row", [",2,3,0", "1,,3,0"])
def test_empty_column_keeps_its_index_in_headerless_file(make_training_set, write_file, row):
    schema = make_training_set(
        "".join(f"{index % 7},{index % 5},{index % 3},{index % 2}\n" for index in range(3, 40)), "column_4"
    ).schema
    expected = [float(cell or "nan") for cell in row.split(",")[:3]]
    np.testing.assert_array_equal(schema.encode_file(write_file(row))[0], [expected])


@pytest.mark.parametrize("row_count", [1, 200])
@pytest.mark.parametrize("price", [7.25, np.nan, np.inf, -1e300])
def test_all_input_formats_give_the_same_values_and_warnings(schema, write_file, price, row_count):
    row = ROW | {"price": price}
    expected_matrix, expected_warnings = schema.encode_rows([row])
    columns = {name: [cell] * row_count for name, cell in row.items()}
    for matrix, warnings in (
        schema.encode_rows([row] * row_count),
        schema.encode_columnar(columns),
        schema.encode_columnar(columns | {"price": np.full(row_count, price)}),
        schema.encode_frame(columns),
        schema.encode_file(write_file(pd.DataFrame(columns).to_csv(index=False))),
    ):
        np.testing.assert_array_equal(matrix, expected_matrix.repeat(row_count, axis=0))
        assert warnings == expected_warnings
