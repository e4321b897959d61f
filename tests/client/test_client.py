import datetime as dt
import io
import os
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from ensemblery import ApiError, Client, DataWarning, EnsembleryError, JobError, WaitTimeoutError
from ensemblery.client import replies
from ensemblery.ensembles.specs import RandomForestSpec
from support.mixed_table import columns_to_rows, make_shop_dataset
from support.servers import LONG_RUNNING_JOB, Server

COLUMNS = {name: values for name, values in make_shop_dataset(120, 2, item_count=10).items() if name != "town"}
FRAME = pd.DataFrame(COLUMNS)


@pytest.fixture(scope="module")
def model(client):
    return client.train(FRAME, "y", "linear", name="clients-shop")


def test_client_import_loads_no_server_dependencies():
    script = "import sys; from ensemblery import Client; import ensemblery.cli; print(*sys.modules)"
    module_names = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "httpx" in module_names
    assert not module_names & {"numba", "fastapi", "numpy", "pyarrow", "pydantic", "sqlalchemy"}


@pytest.mark.parametrize("name", ["Dataset", "Job", "Batch", "Model", "ModelSummary", "Alias", "NewKey", "Predictions"])
def test_response_types_match_openapi_fields(sqlite_api, name):
    api_fields = sqlite_api.get("/openapi.json")["components"]["schemas"][name]["properties"]
    assert getattr(replies, name).__annotations__.keys() == api_fields.keys()


def test_all_table_input_types_give_equal_predictions(client, sqlite_api, model, tmp_path):
    FRAME.to_csv(path := tmp_path / "shop.csv", index=False)
    reader, writer = os.pipe()
    with os.fdopen(writer, "wb") as pipe:
        pipe.write(path.read_bytes())
    typed_frame = FRAME.assign(sold=pd.to_datetime(FRAME["sold"]), wood=FRAME["wood"].astype("category"))
    offset_file = io.BytesIO(b"junk" + path.read_bytes())
    offset_file.seek(4)
    with os.fdopen(reader, "rb") as pipe:
        inputs = [
            path,
            str(path),
            path.read_bytes(),
            pipe,
            offset_file,
            COLUMNS,
            columns_to_rows(COLUMNS),
            FRAME,
            pa.table(COLUMNS),
        ]
        inputs += [
            typed_frame,
            typed_frame.to_dict("records"),
            FRAME.convert_dtypes(),
            FRAME.convert_dtypes().to_dict("records"),
        ]
        polars_types = pl.col("sold").str.to_date(), pl.col("wood").cast(pl.Categorical)
        inputs.append(pl.DataFrame(COLUMNS).with_columns(*polars_types))
        expected = sqlite_api.predict(model["id"], columns_to_rows(COLUMNS))["probabilities"]
        for data in inputs:
            assert client.predict(model, data)["probabilities"] == expected, type(data)
    assert client.predict(model, columns_to_rows(COLUMNS)[0])["probabilities"] == expected[:1]


def test_data_frame_upload_is_lossless(client):
    frame = pd.DataFrame(
        {
            "x": [0.1 + 0.2, 1e-300, np.nan, 2.0] * 5,
            "zip": ["00731", "01234", "NA", "00731"] * 5,
            "mixed": [1, "a", None, "a"] * 5,
            7: pd.array([2**53 - 1, None, 3, 4] * 5, "Int64"),
        }
    )
    assert client.datasets.rows(client.datasets.upload(frame), 2) == [
        {"x": 0.1 + 0.2, "zip": "00731", "mixed": "1", "7": 2**53 - 1},
        {"x": 1e-300, "zip": "01234", "mixed": "a", "7": None},
    ]


def test_rows_accept_numpy_pandas_and_decimal_values(client, model):
    plain_row = {"size": 0.5, "count": 3, "wood": None, "item": "item 1", "sold": "2021-05-06"}
    rows = [
        plain_row | {"size": Decimal("0.5"), "count": np.int8(3), "wood": pd.NA, "sold": dt.date(2021, 5, 6)},
        plain_row | {"size": np.float32(0.5), "wood": np.nan, "sold": np.datetime64("2021-05-06", "ns")},
    ]
    assert client.predict(model, rows)["probabilities"] == client.predict(model, plain_row)["probabilities"] * 2
    with pytest.raises(TypeError, match="got ndarray"):
        client.predict(model, np.zeros((2, 5)))


def test_matrix_table_and_file_predictions_agree(client, model, tmp_path):
    frame = FRAME.assign(wood="teak")
    matrix = client.predict_proba(model, frame, coverage=0.8)
    with pytest.warns(DataWarning, match="'teak'") as warning_records:
        table = client.predict_table(model, frame, id_columns="sold")
    assert warning_records[0].filename == __file__
    assert table["probability_class 1"].to_pylist() == [row[1] for row in matrix["probabilities"]]
    assert table["sold"].to_pylist() == COLUMNS["sold"]
    for name, read_file in (("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)):
        assert client.predict_file(model, frame, tmp_path / name) == matrix["warnings"]
        assert read_file(tmp_path / name)["prediction"].tolist() == table["prediction"].to_pylist()


def test_oversized_table_is_scored_as_temporary_batch(tmp_path):
    with (
        Server(f"sqlite:///{tmp_path}/small.db", max_predict_size=1000) as server,
        Client(server.url, "") as limited_client,
    ):
        model = limited_client.train(FRAME, "y", "tree")
        table = limited_client.predict_table(model, FRAME, id_columns=["y"], explain=True)
        assert table["prediction"].to_pylist() == table["y"].to_pylist() == list(COLUMNS["y"])
        with pytest.raises(JobError, match="'tall' is not a number"):
            limited_client.predict_table(model, FRAME.assign(size="tall"))
        assert (len(limited_client.datasets.list()), limited_client.batches.list()) == (1, [])


def test_table_above_output_limit_is_scored_as_batch(tmp_path):
    with Server(f"sqlite:///{tmp_path}/small.db", max_predict_outputs=4) as server, Client(server.url, "") as client:
        model = client.train(FRAME, "y", "tree")
        with pytest.raises(ApiError, match="batch"):
            client.predict(model, FRAME)
        assert client.predict_table(model, FRAME)["prediction"].to_pylist() == list(COLUMNS["y"])


def test_api_error_has_message_and_details(client, model):
    with pytest.raises(ApiError, match="'tall' is not a number") as exc_info:
        client.predict(model, [model["example"], model["example"] | {"size": "tall"}])
    assert (exc_info.value.status, exc_info.value.faults[0].row, exc_info.value.faults[0].column) == (422, 1, "size")
    assert exc_info.value.request_id
    with pytest.raises(ApiError, match=r"no model 'a\?b#c'"):
        client.models.get("a?b#c")
    for ref in ("", "..", "clients-shop/aliases/production"):
        with pytest.raises(EnsembleryError, match="not a valid id"):
            client.models.delete(ref)
    with pytest.raises(FileNotFoundError):
        client.train("absent.csv", "y")


def test_implicit_upload_warns_and_is_deleted_if_job_is_rejected(client, tmp_path):
    (path := tmp_path / "with a title.csv").write_text("Sales in May\n\nx,y\n" + "1,a\n2,b\n" * 10)
    with pytest.raises(ApiError, match="no column 'z'"), pytest.warns(DataWarning, match="Sales in May"):
        client.train(path, "z")
    assert path.name not in [dataset["name"] for dataset in client.datasets.list(None)]


def test_wait_reports_progress_timeout_and_cancellation(client, sqlite_api):
    progress_events = []
    with Client(sqlite_api.url, "", progress=lambda *event: progress_events.append(event)) as reporting_client:
        job = reporting_client.jobs.submit(
            LONG_RUNNING_JOB["dataset_id"], LONG_RUNNING_JOB["target"], LONG_RUNNING_JOB["spec"], evaluation="cv"
        )
        try:
            with pytest.raises(WaitTimeoutError, match="Timed out"):
                reporting_client.jobs.wait(job, timeout=0.3)
        finally:
            reporting_client.jobs.cancel(job)
        with pytest.raises(JobError, match="was cancelled") as exc_info:
            reporting_client.jobs.wait(job["id"])
        assert exc_info.value.job["status"] == "cancelled"
        model = reporting_client.train("iris", "species", RandomForestSpec(n_estimators=3))
    assert (progress_events[0], progress_events[-1]) == (("Queued", 0), ("Training", 1))
    assert model["spec"]["n_estimators"] == 3


def test_report_alias_batch_and_dataset_methods(client, model, tmp_path, monkeypatch):
    models = client.models
    dataset = client.datasets.get(model["dataset_id"])
    assert client.jobs.plan(dataset, "y", exclude="size")["features"] == model["features"][1:]
    forest = client.train(dataset, "y", {"kind": "random_forest", "n_estimators": 9}, name=model["name"])
    calibrated = models.calibrate(models.choose_threshold(forest, 0.3), "isotonic")
    assert (calibrated["version"], calibrated["calibration"]) == (4, "isotonic")
    monkeypatch.setattr("ensemblery.client.connection.PAGE_SIZE", 2)
    assert [version["version"] for version in models.list(None, name=model["name"])] == [4, 3, 2, 1]
    assert [version["version"] for version in models.list(3, dataset=dataset)] == [4, 3, 2]
    assert [job["model_id"] for job in client.jobs.list(dataset=dataset)] == [forest["id"], model["id"]]

    reports = [models.evaluation, models.members, models.importances, models.details, models.out_of_bag, models.drift]
    assert {report(forest)["model_id"] for report in reports} == {forest["id"]}
    assert models.tree(forest, 8, max_depth=0)["tree"]["nodes"][0]["left"] is None
    assert len(models.partial_dependence(forest, "size", 4)["lines"][0]["mean"]) == 5
    assert models.input_schema(forest)["required"] == model["features"]
    test_frame = pd.DataFrame(make_shop_dataset(50, 2, seed=3, item_count=10)).drop(columns="town")
    assert models.evaluate(forest, test_frame)["rows"] == 50
    assert len(client.datasets.leaderboard(dataset)["boards"][0]["models"]) == 4

    aliases = client.aliases
    name = model["name"]
    aliases.set(name, "live", 1, expected_version=0)
    assert aliases.set(name, "live", 2) == aliases.get(name, "live")
    assert [aliases.roll_back(name, "live")] == aliases.list(name)
    batch = client.batches.wait(client.batches.submit(f"{name}@live", dataset, output="parquet"))
    client.batches.download(batch, tmp_path / "scores")
    assert pd.read_parquet(tmp_path / "scores")["prediction"].tolist() == client.predict(model, FRAME)["predictions"]
    assert client.batches.list(model_id=model["id"]) == [batch]

    reparsed_dataset = client.datasets.reread(dataset, types={"count": "category"})
    client.datasets.download(reparsed_dataset, tmp_path / "upload")
    assert (reparsed_dataset["columns"][1]["type"], len(pd.read_parquet(tmp_path / "upload"))) == ("category", 120)
    aliases.delete(name, "live")
    for resource, item in ((client.batches, batch), (models, calibrated), (client.datasets, reparsed_dataset)):
        resource.delete(item)
        with pytest.raises(ApiError, match="There is no"):
            resource.get(item)
    assert client.is_ready()
    assert client.workers()
