"""Detection of column types, and the parsed values."""

import datetime as dt

import numpy as np
import pytest
from ensemblery.errors import InputError
from ensemblery.tables import ReadOptions, dump_table, load_table, read_frame
from ensemblery.tables.parsing.dates import DATE_PARTS


def make_csv(cells, delimiter=","):
    return f"x{delimiter}y\n" + "".join(f'"{cell}"{delimiter}a\n' for cell in cells)


@pytest.fixture
def read_column(read_content):
    def read_column(cells, delimiter=",", **options):
        table = read_content(make_csv(cells, delimiter), **options)
        return table.profile.columns[0].type, [row["x"] for row in table.preview_rows(len(cells))]

    return read_column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "-2.5", "+3", ".5", "5.", "1e3", "1E-9"], [1, -2.5, 3, 0.5, 5, 1000, 1e-9]),
        (["1,234.50", "7", "1,234,567", "2,000"], [1234.5, 7, 1234567, 2000]),
        (["1.234,50", "7,25", "1.000", "1,5E+03"], [1234.5, 7.25, 1000, 1500]),
        (["1 234,5", "1\u00a0234", "1\u202f234\u202f567"], [1234.5, 1234, 1234567]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["$1,234.50", "-$5", "$-6", "($7.25)", "$ (8)", "9"], [1234.5, -5, -6, -7.25, -8, 9]),
        (["1.234,50 €", "12,50- €", "\u22125 €"], [1234.5, -12.5, -5]),
        (["$ 5.00 ", " $ -   "], [5, 0]),
        (["kr. 12,50", "kr. 1.200,00"], [12.5, 1200]),
        (["12%", "7.5 %", "0"], [0.12, 0.075, 0]),
        (["\uff11\uff12\uff0e\uff15", "3"], [12.5, 3]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1,234", "2,345"], [1234, 2345]),
        (["1,234", "0,345"], [1.234, 0.345]),
        (["1", "NA", "?", "null", " ", "#DIV/0!", "n/a", "-", "NaN", "None", ""], [1, *[None] * 10]),
        (["1", "inf", "-Infinity", "1e999"], [1, None, None, None]),
        (["0.30000000000000004", "1e300", "9007199254740991"], [0.1 + 0.2, 1e300, 2**53 - 1]),
        (["007.5", "010.25"], [7.5, 10.25]),
        ([f"{mass} kg" for mass in range(30)], list(range(30))),
    ],
)
def test_numbers_are_parsed(read_column, cells, values):
    assert read_column(cells) == ("number", values)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["00731", "731", "731.0"], ["00731", "731", "731"]),
        (["00731", "731", "NA"], ["00731", "731", "NA"]),
        (["9007199254740993", "9007199254740992"], ["9007199254740993", "9007199254740992"]),
        (["2", "2.0", "3b"], ["2", "2", "3b"]),
        (["NA", "None", "EU", "?", "", " "], ["NA", "None", "EU", "?", None, None]),
        (["Yes", "yes ", "Yes", " YES", "no"], ["Yes", "Yes", "Yes", "Yes", "no"]),
        (["a", "A", "Mb", "MB "], ["a", "A", "Mb", "MB"]),
        (["true", "True", "FALSE", ""], [True, True, False, None]),
        (["36 months", "60 months"], ["36 months", "60 months"]),
        (["1-", "1", "2-", "2+"], ["1-", "1", "2-", "2+"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["$5", "€5"], ["$5", "€5"]),
    ],
)
def test_categories_are_normalized(read_column, cells, values):
    column_type, actual_values = read_column(cells)
    assert (column_type, actual_values, list(map(type, actual_values))) == ("category", values, list(map(type, values)))


@pytest.mark.parametrize(
    "date_format",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m/%d/%y", "%d.%m.%y"),
        *("%d %b %Y", "%d-%b-%y", "%d%b%Y", "%B %d, %Y", "%A, %d %B %Y", "%Y年%m月%d日", "%Y-%m-%d %H:%M:%S"),
        *("%m/%d/%Y %I:%M %p", "%a %b %d %H:%M:%S %Y"),
    ],
)
def test_date_formats_are_parsed(read_column, date_format):
    days = [dt.datetime(2024, 3, 4), dt.datetime(1999, 12, 31)]
    assert read_column([*(day.strftime(date_format) for day in days), "NA"]) == (
        "datetime",
        ["2024-03-04", "1999-12-31", None],
    )


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("2024-03-25T14:30:00+01:00", "2024-03-25T13:30:00Z"),
        ("2024-03-25 00:30:00.25 -0530", "2024-03-25T06:00:00.250000Z"),
        ("Mon, 25 Mar 2024 14:30:00 GMT", "2024-03-25T14:30:00Z"),
        ("3/25/2024 2:30 PM EST", "2024-03-25T19:30:00Z"),
        ("Mon Mar 25 2024 14:30:00 GMT+0100 (Central European Standard Time)", "2024-03-25T13:30:00Z"),
        ("25/03/2024 12:05 am", "2024-03-25T00:05:00"),
        ("March 3rd, 2024", "2024-03-03"),
        ("25. März 2024", "2024-03-25"),
        ("2024-03", "2024-03-01"),
        ("9999-12-31 23:59:59", "9999-12-31T23:59:59"),
        ("2:30 pm", "14:30:00"),
    ],
)
def test_times_and_zones_are_parsed(read_column, cell, value):
    assert read_column([cell]) == ("datetime", [value])


def test_date_parts_match_datetime():
    seconds = np.random.default_rng(0).integers(-6 * 10**10, 25 * 10**10, 2000).astype(float)
    timestamps = [dt.datetime(1970, 1, 1) + dt.timedelta(seconds=second) for second in seconds]
    assert DATE_PARTS["month"](seconds).tolist() == [timestamp.month for timestamp in timestamps]
    assert DATE_PARTS["day"](seconds).tolist() == [timestamp.day for timestamp in timestamps]
    assert DATE_PARTS["weekday"](seconds).tolist() == [timestamp.weekday() for timestamp in timestamps]
    assert np.floor(DATE_PARTS["hour"](seconds)).tolist() == [timestamp.hour for timestamp in timestamps]


@pytest.mark.parametrize(
    ("cells", "delimiter", "option", "values"),
    [
        (["01/02/2024", "03/04/2024"], ",", {"date_order": "dmy"}, ["2024-02-01", "2024-04-03"]),
        (["24-03-25", "23-11-30"], ",", {"date_order": "ymd"}, ["2024-03-25", "2023-11-30"]),
        (["1.234", "2.345"], ";", {"decimal": ","}, [1234, 2345]),
        (["1,234", "2,345"], "\t", {"decimal": ","}, [1.234, 2.345]),
        (["1.5", "2,5", "1,234"], ",", {"decimal": "."}, [1.5, 2.5, 1234]),
    ],
)
def test_ambiguous_format_requires_option(read_column, get_read_error, cells, delimiter, option, values):
    error = get_read_error(make_csv(cells, delimiter))
    assert f"`{next(iter(option))}`" in str(error)
    assert error.faults[0].value in cells
    assert read_column(cells, delimiter, **option)[1] == values


def test_other_columns_resolve_ambiguous_format(read_content):
    table = read_content("a;b;c;d\n1.234;7,5;01/02/2024;13/02/2024\n")
    assert table.preview_rows(1) == [{"a": 1234, "b": 7.5, "c": "2024-02-01", "d": "2024-02-13"}]
    assert {"decimal_assumed", "date_order_assumed"} <= {warning.code for warning in table.profile.warnings}


def test_mixed_date_orders_are_rejected(get_read_error):
    assert get_read_error(make_csv(["13/01/2024", "14/01/2024", "01/15/2024"])).faults[0].line == 4


@pytest.mark.parametrize(
    ("common_cell", "last_cell", "expected_first_value"),
    [("731", "00731", "731"), ("2", "2.6", 2), ("1.234", "1.234,5", 1234), ("1/2/2024", "1/13/2024", "2024-01-02")],
)
def test_last_cell_of_long_column_affects_detection(read_column, common_cell, last_cell, expected_first_value):
    assert read_column([common_cell] * 30_000 + [last_cell])[1][0] == expected_first_value


def test_invalid_cells_in_low_cardinality_column_make_a_category(read_content):
    profile = read_content(make_csv(["1", "2", "3", "4", "5+"] * 10)).profile
    assert profile.columns[0].type == "category"
    assert "5+" in profile.warnings[0].message


def test_id_may_be_partly_numeric(read_content):
    assert (
        read_content("ID,y\n" + "".join(f"{index},a\n" for index in [*range(30), "15A"])).profile.columns[0].left_out
        == "id"
    )


def test_types_and_missing_options_override_detection(read_column, get_read_error):
    assert read_column(["007", "010"], types={"x": "number"}) == ("number", [7, 10])
    assert read_column(["10", "2.0", "2"], types={"x": "category"}) == ("category", [10, 2, 2])
    assert read_column(["20240325", "20241231"], types={"x": "datetime"}) == ("datetime", ["2024-03-25", "2024-12-31"])
    assert read_column(["1.5", "-999", "-999.0"], missing=["-999"]) == ("number", [1.5, None, None])
    assert read_column(["ash", " Unknown"], missing=["unknown"]) == ("category", ["ash", None])
    assert "'ash'" in str(get_read_error(make_csv(["ash", "elm"]), types={"x": "number"}))
    assert "Did you mean 'x'" in str(get_read_error(make_csv(["1"]), types={"xx": "number"}))


def test_options_are_parsed_from_query():
    pairs = [("types", "a:b:category"), ("missing", "x"), ("missing", "y"), ("delimiter", "tab"), ("header", "false")]
    expected = ReadOptions(types={"a:b": "category"}, missing=["x", "y"], delimiter="\t", header_rows=0)
    assert ReadOptions.from_query([*pairs, ("name", "other")]) == expected
    with pytest.raises(InputError) as error_info:
        ReadOptions.from_query([("encoding", "base64"), ("delimiter", "ab")])
    assert [error.field for error in error_info.value.faults] == ["encoding", "delimiter"]


@pytest.mark.parametrize(
    ("name", "values", "exclusion_reason"),
    [
        ("customer", [f"C-{row}" for row in range(50)], "id"),
        ("customer", [f"C-{row}" if row % 2 else "" for row in range(50)], None),
        ("comment", [f"this is what customer {row} said" if row % 2 else "" for row in range(50)], "text"),
        ("answer", [f"this is the answer number {row % 3}" for row in range(50)], None),
        *((name, range(50), "id") for name in ("id", "PassengerId", "order_no", "customerID", "Unnamed: 0", "")),
        *((name, range(50), None) for name in ("paid", "width", "grid")),
        ("store_id", [row % 5 for row in range(50)], None),
        ("price_index", [row + 0.5 for row in range(50)], None),
        ("same", ["a"] * 50, "constant"),
        ("empty", [None] * 50, "constant"),
        ("ticked", ["x", None] * 25, None),
    ],
)
def test_ids_text_and_constants_are_excluded(name, values, exclusion_reason):
    assert read_frame({name: list(values)}).profile.columns[0].left_out == exclusion_reason


def test_profile_has_summary_statistics(read_content):
    size, wood, day = read_content(
        "size,wood,day\n1,ash,2024-01-01\n4,ash,\n,elm,2023-05-06\n1,,2024-01-01\n"
    ).profile.columns
    assert (size.missing, size.distinct, size.min, size.max, size.mean) == (1, 2, 1, 4, 2)
    assert [(category.value, category.count) for category in wood.levels] == [("ash", 2), ("elm", 1)]
    assert (wood.missing, day.missing, day.min, day.max) == (1, 1, "2023-05-06", "2024-01-01")


def test_serialization_is_lossless():
    generator = np.random.default_rng(0)
    columns = {
        f"d{decimals}": generator.normal(0, 10.0 ** (decimals % 4), 500).round(decimals) for decimals in range(12)
    }
    columns["late"] = np.append(np.ones(499), 1 / 3)
    columns |= {f"edge{edge}": np.resize([-edge, edge, np.nan], 500) for edge in (127, 128, 32767, 32768, 2**31)}
    table = read_frame({**columns, "id": [f" é{row}" for row in range(500)], "flag": [True, None] * 250})
    loaded = load_table(b"".join(dump_table(table)))
    for name, values in columns.items():
        np.testing.assert_array_equal(loaded.columns[name].get_values(), values)
    assert loaded.columns["d2"].packed_values.itemsize < 8
    assert loaded.profile == table.profile
    assert [(row["id"], row["flag"]) for row in loaded.preview_rows(2, offset=7)] == [("é7", None), ("é8", True)]
    assert load_table(b"".join(dump_table(table.head(3)))).preview_rows(10) == table.preview_rows(3)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("03/2024", "2024-03-01"),
        ("03.2024", "2024-03-01"),
        ("25MAR2024:14:30:00", "2024-03-25T14:30:00"),
        ("25/Mar/2024:14:30:00 -0700", "2024-03-25T21:30:00Z"),
        ("20240325T143000Z", "2024-03-25T14:30:00Z"),
        ("3/25/2024 2 PM", "2024-03-25T14:00:00"),
        ("2024-03-25 14:30:00 +0100 BST", "2024-03-25T13:30:00Z"),
        ("2024-03-25 24:00", "2024-03-26"),
        ("Montag, 25. März 2024", "2024-03-25"),
        ("lundi 25 mars 2024", "2024-03-25"),
        ("3.2024", 3.2024),
        ("11.2024", 11.2024),
        ("1.200,-", 1200),
        ("12,-- €", 12),
    ],
)
def test_localized_and_vendor_formats_are_parsed(read_rows, cell, expected):
    assert read_rows(f"x;y\n{cell};a\n{cell};b\n")[0]["x"] == expected


@pytest.mark.parametrize("cell", ["#####", "Err:502", "#N/A N/A", ".."])
def test_spreadsheet_errors_are_missing(read_rows, cell):
    assert [row["x"] for row in read_rows(f"x,y\n1,a\n{cell},b\n3,a\n")] == [1, None, 3]


def test_grouped_price_is_not_read_as_fraction(get_read_error):
    assert "`decimal`" in str(get_read_error("price,y\n1.200 €,a\n950 €,b\n12.500 €,a\n"))
