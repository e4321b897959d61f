import pytest
from ensemblery.tables import build_row_schema
from jsonschema import Draft202012Validator

TABLE = (
    "price,tiny,wood,zip,sold,day,at,clock,y\n"
    + (
        "€1.50,1e-9,ash,1,true,2024-01-25,2024-01-25T10:00:00Z,10:30,a\n"
        ",3.3e-9,oak,B2,false,2024-03-26,2024-02-25T11:00:00Z,14:45,b\n"
        "€9.25,2e-9,oak,B2,false,2024-03-27,2024-02-26T11:00:00Z,15:45,b\n"
    )
    * 5
)


def test_row_schema_has_types_categories_and_ranges(make_training_set, read_rows):
    input_schema = make_training_set(TABLE).schema
    schema = build_row_schema(input_schema)
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)
    (example,) = schema["examples"]
    for row in (example, *read_rows(TABLE), dict.fromkeys(example)):
        validator.validate(row)
    assert input_schema.encode_rows([example])[1] == []
    assert schema["required"] == ["price", "tiny", "wood", "zip", "sold", "day", "at", "clock"]

    price, _, wood, _, sold, *datetimes = schema["properties"].values()
    assert (price["minimum"], price["maximum"], price["x-unit"], price["x-missing-in-training"]) == (
        1.5,
        9.25,
        "€",
        True,
    )
    assert (wood["enum"], sold["type"]) == (["ash", "oak", None], ["boolean", "null"])
    assert [column_schema["format"] for column_schema in datetimes] == ["date", "date-time", "time-local"]


@pytest.mark.parametrize("change", [{"price": 10}, {"price": "cheap"}, {"wood": "elm"}, {"day": 5}])
def test_row_schema_rejects_values_outside_training(make_training_set, change):
    schema = build_row_schema(make_training_set(TABLE).schema)
    assert not Draft202012Validator(schema).is_valid(schema["examples"][0] | change)
