import io
import json
import subprocess
import sys

import ensemblery
import pandas as pd
import polars as pl
import pytest
from support.learning import SPECS_BY_KIND
from support.mixed_table import columns_to_rows, make_shop_dataset

TEST_COLUMNS = make_shop_dataset(100, seed=1, item_count=12)


@pytest.fixture(scope="module", params=[0, 3], ids=["regression", "classification"])
def exported_model(request, sqlite_api, tmp_path_factory):
    """Yield a client, a trained model and the path of its exported file."""
    with ensemblery.Client(sqlite_api.url, "") as client:
        dataset = client.datasets.upload(make_shop_dataset(200, request.param, item_count=10))
        model = client.train(dataset, "y", SPECS_BY_KIND["voting"])
        client.models.export(model, path := tmp_path_factory.mktemp("export") / "shop.ensemblery")
        yield client, model, path


def test_local_predictions_equal_server_predictions(exported_model, tmp_path):
    client, model, path = exported_model
    local_model = ensemblery.load(path)
    frame = pd.DataFrame(TEST_COLUMNS)
    frame.to_csv(file := tmp_path / "test.csv", index=False)
    options = {"explain": True, "coverage": 0.8, "members": True}
    rows = columns_to_rows(TEST_COLUMNS)
    for data in (rows, rows[0], frame, pl.DataFrame(TEST_COLUMNS), file, file.read_bytes()):
        assert local_model.predict(data, **options) == client.predict(model, data, **options)
    expected = client.predict(model, file, reading={"missing": ["ash"]})
    assert local_model.predict(io.BytesIO(file.read_bytes()), reading={"missing": ["ash"]}) == expected
    with pytest.warns(ensemblery.DataWarning, match="never saw"):
        assert local_model.predict_table(frame, coverage=0.8) == client.predict_table(model, frame, coverage=0.8)
    if model["classes"]:
        assert local_model.predict_proba(frame) == client.predict_proba(model, frame)
    assert (local_model.description["metrics"], local_model.description["id"]) == (model["metrics"], model["id"])
    assert local_model.reports["members"] == client.models.members(model)


def test_invalid_file_row_or_option_raises_input_error(exported_model):
    _, model, path = exported_model
    with pytest.raises(ensemblery.InputError, match="checksum"):
        ensemblery.load(path.read_bytes()[:-1])
    with pytest.raises(ensemblery.InputError, match="'tall' is not a number"):
        ensemblery.load(path).predict(model["example"] | {"size": "tall"})
    with pytest.raises(ensemblery.InputError, match="coverage"):
        ensemblery.load(path).predict(model["example"], coverage=2)


@pytest.mark.parametrize("exported_model", [3], indirect=True)
def test_load_imports_no_server_and_creates_no_files(exported_model, tmp_path):
    client, model, path = exported_model
    script = f"""
import ensemblery, json, sys
model = ensemblery.load({str(path)!r})
print(json.dumps([model.predict(model.description["example"]), {{"fastapi", "sklearn"}}.isdisjoint(sys.modules)]))
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert json.loads(output) == [client.predict(model, model["example"]), True]
    assert not list(tmp_path.iterdir())
