import pytest
from ensemblery.db import blobs
from ensemblery.db.model_metadata import StoredDescription, StoredDetails
from ensemblery.db.rows import ModelRow
from sqlalchemy import JSON, select, type_coerce
from support.model_metadata import DESCRIPTION_JSON, DETAILS_JSON, MODEL_METADATA, SUMMARY_JSON


def test_typed_metadata_is_stored_under_the_released_keys(database):
    blob_id = blobs.write_blob(database, [b"model"])
    with database.begin_write() as session:
        session.add(ModelRow(id="model", file_blob=blob_id, **MODEL_METADATA._asdict()))
    columns = ModelRow.summary, ModelRow.description, ModelRow.details
    with database.begin_read() as session:
        loaded = session.execute(select(*columns)).one()
        stored_json = session.execute(select(*(type_coerce(column, JSON) for column in columns))).one()
    assert loaded == MODEL_METADATA
    assert stored_json == (SUMMARY_JSON, DESCRIPTION_JSON | {"positive_class": True}, DETAILS_JSON)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"classes": ["no", "yes"]}, "yes"),
        ({"classes": [0, 1], "positive_class": 0}, 0),
        ({"classes": [False, True]}, True),
        ({"classes": [1.5, 2.5, 3.5], "positive_class": 2.5}, None),
        ({"classes": None}, None),
    ],
)
def test_positive_class_defaults_to_second_of_two_classes(fields, expected):
    positive_class = StoredDescription.model_validate(DESCRIPTION_JSON | fields).positive_class
    assert (positive_class, type(positive_class)) == (expected, type(expected))


def test_dropping_imported_reports_keeps_other_details():
    details = StoredDetails.model_validate(DETAILS_JSON | {"reports": {"members": {"method": "cv"}}})
    assert details.imported_reports == {"members": {"method": "cv"}}
    assert details.drop_imported_reports().to_json() == DETAILS_JSON
