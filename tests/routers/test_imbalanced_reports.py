"""Reports on a table whose rare, positive class is the first of `classes`."""

import numpy as np
import pandas as pd
import pytest
from ensemblery.db.database import Database
from ensemblery.db.rows import ModelRow
from sklearn import metrics
from sqlalchemy import JSON, literal, update
from support.servers import get_json_body

LINEAR = {"kind": "linear"}


def make_table(row_count, seed):
    generator = np.random.default_rng(seed)
    table = pd.DataFrame(generator.normal(size=(row_count, 2)).round(3), columns=["risk", "noise"])
    return table.assign(y=np.where(table.risk + generator.normal(size=row_count) > 2.3, "fraud", "legit"))


def upload_table(api, table):
    return api.upload(table.to_csv(index=False))["id"]


def post_to_model(api, model, route, **fields):
    return get_json_body(api.http.post(f"/v1/models/{model['id']}/{route}", json=fields))


def get_warning_codes(response):
    return [warning["code"] for warning in response["warnings"]]


@pytest.fixture(scope="module")
def api(sqlite_api):
    return sqlite_api


@pytest.fixture(scope="module")
def dataset_id(api):
    return upload_table(api, make_table(1000, 0))


@pytest.fixture(scope="module")
def model(api, dataset_id):
    return api.train(dataset_id, "y", spec=LINEAR)


def test_reports_describe_positive_class(api, model):
    url = f"/v1/models/{model['id']}"
    report = api.get(f"{url}/evaluation")
    assert model["positive_class"] == report["positive_class"] == report["curves"][0]["label"] == "fraud"
    for name in ("precision", "recall", "f1", "average_precision"):
        assert model["metrics"][name] == pytest.approx(report["per_class"][0][name])
    assert report["baseline"]["precision"] is None
    members = api.get(f"{url}/members")
    assert (members["positive_class"], members["metric"]) == ("fraud", "roc_auc")
    (line,) = api.get(f"{url}/partial_dependence", column="risk")["lines"]
    assert line["label"] == "fraud"
    assert line["mean"][0] < line["mean"][-1]


def test_threshold_is_tuned_evaluated_and_calibrated_for_positive_class(api, model):
    tuned = post_to_model(api, model, "threshold", maximize="f1")
    assert tuned["threshold"] < 0.5
    assert model["metrics"]["f1"] < tuned["metrics"]["f1"] < 0.7
    (curves,) = api.get(f"/v1/models/{tuned['id']}/evaluation")["curves"]
    assert max(curves["thresholds"], key=lambda row: row["f1"])["threshold"] == tuned["threshold"]

    table = make_table(500, 1)
    rows = table.drop(columns="y").to_dict("records")
    response = api.predict(tuned["id"], rows)
    probabilities = np.array([row["fraud"] for row in response["probabilities"]])
    is_flagged = probabilities >= tuned["threshold"]
    is_fraud = table.y == "fraud"
    scores = post_to_model(api, tuned, "evaluate", dataset_id=upload_table(api, table))["metrics"]
    assert scores["f1"] == pytest.approx(metrics.f1_score(is_fraud, is_flagged))
    assert scores["average_precision"] == pytest.approx(metrics.average_precision_score(is_fraud, probabilities))
    for method in ("sigmoid", "isotonic"):
        calibrated = post_to_model(api, tuned, "calibrate", method=method)
        assert api.predict(calibrated["id"], rows)["predictions"] == response["predictions"]


def test_unpredicted_class_warning_is_recomputed_for_each_version(api, dataset_id):
    regularized = api.train(dataset_id, "y", spec=LINEAR | {"alpha": 1000})
    other_dataset_id = upload_table(api, make_table(300, 2))
    tuned = post_to_model(api, regularized, "threshold", maximize="f1")
    strict = post_to_model(api, tuned, "threshold", threshold=1)
    calibrated = post_to_model(api, regularized, "calibrate")
    for version, expected_count in ((regularized, 1), (tuned, 0), (strict, 1), (calibrated, 0)):
        held_out_report = api.get(f"/v1/models/{version['id']}/evaluation")
        dataset_report = post_to_model(api, version, "evaluate", dataset_id=other_dataset_id)
        for response in (version, held_out_report, dataset_report):
            assert get_warning_codes(response).count("class_never_predicted") == expected_count


def test_sigmoid_calibration_corrects_underconfident_model(api, dataset_id, model):
    regularized = api.train(dataset_id, "y", spec=LINEAR | {"alpha": 1000})
    calibrated = post_to_model(api, regularized, "calibrate", method="sigmoid")
    assert calibrated["metrics"]["log_loss"] < model["metrics"]["log_loss"] + 0.02 < regularized["metrics"]["log_loss"]


def test_dataset_without_positive_class_has_null_recall(api, model):
    table = make_table(200, 3).query("y == 'legit'")
    report = post_to_model(api, model, "evaluate", dataset_id=upload_table(api, table))
    assert report["metrics"]["recall"] is report["per_class"][0]["recall"] is None
    assert (report["headline"]["metric"], report["curves"]) == ("log_loss", [])


def test_search_scores_positive_class(api, dataset_id):
    spec = {"kind": "search", "estimator": LINEAR, "params": {"class_weight": [None, "balanced"]}, "scoring": "recall"}
    for positive_class, expected in (("fraud", "balanced"), ("legit", None)):
        searched = api.train(dataset_id, "y", spec=spec, positive_class=positive_class, evaluation={"method": "none"})
        assert searched["spec"]["class_weight"] == expected


def test_leaderboard_ranks_by_auc_and_separates_positive_classes(api):
    dataset_id = upload_table(api, make_table(600, 4))
    uninformed = api.train(dataset_id, "y", spec=LINEAR, exclude=["risk"], positive_class="legit")
    balanced = api.train(dataset_id, "y", spec=LINEAR | {"class_weight": "balanced"})
    assert uninformed["metrics"]["accuracy"] > balanced["metrics"]["accuracy"]
    url = f"/v1/datasets/{dataset_id}/leaderboard"
    by_default = api.get(url)
    (board,) = by_default["boards"]
    assert [entry["model_id"] for entry in board["models"]] == [balanced["id"], uninformed["id"]]
    assert board["models"][0]["headline"]["verdict"] == "better"
    assert (board["positive_class"], get_warning_codes(by_default)) == (None, ["different_positive_classes"])
    by_recall = api.get(url, metric="recall")
    assert sorted(board["positive_class"] for board in by_recall["boards"]) == ["fraud", "legit"]
    assert not by_recall["comparable"]


def test_model_from_first_release_keeps_metrics_and_is_ranked_by_auc(api):
    dataset_id = upload_table(api, make_table(600, 5))
    legacy_model = api.train(dataset_id, "y", spec=LINEAR, exclude=["risk"], positive_class="legit")
    stored_headline = {"metric": "accuracy", "value": 0.95, "low": 0.93, "high": 0.97}
    stored_metrics = legacy_model["metrics"] | {"headline": stored_headline}
    database = Database(api.database_url)
    with database.begin_write() as session:
        row = session.get(ModelRow, legacy_model["id"])
        summary = row.summary.to_json() | {"metrics": stored_metrics}
        description = row.description.to_json()
        del description["positive_class"]
        stored_json = {"summary": literal(summary, JSON), "description": literal(description, JSON)}
        session.execute(update(ModelRow).where(ModelRow.id == row.id).values(stored_json))
    database.close()
    loaded = api.get(f"/v1/models/{legacy_model['id']}")
    assert (loaded["positive_class"], loaded["metrics"]) == ("legit", stored_metrics)

    current = api.train(dataset_id, "y", spec=LINEAR)
    (board,) = api.get(f"/v1/datasets/{dataset_id}/leaderboard")["boards"]
    first, second = board["models"]
    assert (first["model_id"], second["positive_class"]) == (current["id"], "legit")
    assert second["headline"] == {"metric": "roc_auc", "value": stored_metrics["roc_auc"], "low": None, "high": None}


def test_regression_reports_use_predictions_clipped_at_zero(api):
    def make_amounts(seed):
        table = make_table(200, seed)
        return table.assign(y=(10 * table.risk).clip(lower=0).round(2))

    regressor = api.train(upload_table(api, make_amounts(6)), "y", spec=LINEAR)
    report = post_to_model(api, regressor, "evaluate", dataset_id=upload_table(api, make_amounts(7)))
    (line,) = api.get(f"/v1/models/{regressor['id']}/partial_dependence", column="risk")["lines"]
    assert min(report["residuals"]["points"]["predicted"]) == min(line["low"]) == 0
