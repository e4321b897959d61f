import itertools

import numpy as np
import pandas as pd
import pytest
from ensemblery.schemas.predictions import Predictions
from ensemblery.schemas.reports import EvaluationReport, MembersReport, PartialDependence
from sklearn import metrics
from support.servers import assert_problem_response, get_json_body

FOREST = {"kind": "random_forest", "n_estimators": 30, "name": "forest"}
VOTE = {"kind": "voting", "voting": "soft", "estimators": [FOREST, {"kind": "linear", "name": "linear"}]}


def make_sales_table(row_count, seed):
    generator = np.random.default_rng(seed)
    days = generator.integers(700, size=row_count)
    table = pd.DataFrame(
        {
            "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(days, "D"),
            "size": generator.normal(size=row_count).round(4),
            "shop": generator.choice(["north", "south", "west"], row_count),
            "count": generator.integers(1, 4, row_count),
        }
    )
    amount = days / 200 + 2 * table["size"] + 3 * (table.shop == "west") + generator.normal(size=row_count)
    return table.assign(amount=amount.round(3), large=np.where(amount > 4, "yes", "no"))


def upload_table(api, table):
    return api.upload(table.to_csv(index=False))["id"]


def request_evaluation(api, model, dataset_id, **fields):
    return api.http.post(f"/v1/models/{model['id']}/evaluate", json={"dataset_id": dataset_id, **fields})


def get_warning_codes(body):
    return [warning["code"] for warning in body["warnings"]]


def get_error_detail(response, status=422):
    return assert_problem_response(response, status)["detail"]


@pytest.fixture(scope="module")
def api(sqlite_api):
    return sqlite_api


@pytest.fixture(scope="module")
def training_dataset_id(api):
    return upload_table(api, make_sales_table(600, 0))


@pytest.fixture(scope="module")
def regressor(api, training_dataset_id):
    fields = {"exclude": ["large"], "weight": "count", "evaluation": {"method": "cv"}}
    return api.train(training_dataset_id, "amount", spec=VOTE, **fields)


@pytest.fixture(scope="module")
def classifier(api, training_dataset_id):
    fields = {"exclude": ["amount", "count"], "name": "large-sales", "evaluation": {"method": "oob"}}
    return api.train(training_dataset_id, "large", spec=FOREST, **fields)


def test_evaluation_report_agrees_with_model_metrics(api, regressor, classifier):
    for model in (regressor, classifier):
        report = api.get(f"/v1/models/{model['id']}/evaluation")
        assert report["metrics"].items() <= model["metrics"].items()
        assert report["headline"] == model["metrics"]["headline"]
        assert report["headline"]["low"] < report["headline"]["value"] < report["headline"]["high"]
    assert np.trace(report["confusion_matrix"]) / 600 == pytest.approx(classifier["metrics"]["accuracy"])
    assert [curves["label"] for curves in report["curves"]] == ["yes"]
    assert api.get("/v1/models/large-sales@1/evaluation", label="no")["curves"][0]["label"] == "no"
    assert "'yes'" in get_error_detail(api.http.get("/v1/models/large-sales@1/evaluation?label=si"))
    largest_residuals = api.get(f"/v1/models/{regressor['id']}/evaluation")["residuals"]["worst"]
    assert make_sales_table(600, 0).amount[largest_residuals["rows"]].tolist() == largest_residuals["actual"]


def test_reports_match_their_schemas(api, regressor, classifier):
    schemas = {
        "evaluation": EvaluationReport,
        "members": MembersReport,
        "partial_dependence?column=day": PartialDependence,
    }
    for model, (route, schema) in itertools.product((regressor, classifier), schemas.items()):
        body = get_json_body(api.http.get(f"/v1/models/{model['id']}/{route}"))
        assert schema.model_validate(body).model_dump() == body


def test_new_dataset_is_scored_with_its_weights(api, regressor):
    table = make_sales_table(200, 1)
    response = api.http.post(f"/v1/models/{regressor['id']}/predict", content=table.to_csv())
    predictions = get_json_body(response)["predictions"]
    dataset_id = upload_table(api, table.rename(columns={"amount": "Amount "})[::-1])
    for fields, weights in (({}, table["count"]), ({"weight": None}, None)):
        report = get_json_body(request_evaluation(api, regressor, dataset_id, **fields))
        expected_r2 = metrics.r2_score(table.amount, predictions, sample_weight=weights)
        assert report["metrics"]["r2"] == pytest.approx(expected_r2)
        assert (report["method"], report["rows"], report["warnings"]) == ("dataset", 200, [])


def test_training_rows_are_detected_after_dataset_deletion(api):
    table = make_sales_table(200, 2)
    dataset_id = upload_table(api, table)
    model = api.train(dataset_id, "large", spec=FOREST, exclude=["amount"])
    assert "trained on every one" in get_error_detail(request_evaluation(api, model, dataset_id))
    assert api.http.delete(f"/v1/datasets/{dataset_id}").status_code == 204
    assert_problem_response(request_evaluation(api, model, upload_table(api, table.sample(50, random_state=0))), 422)
    overlapping_id = upload_table(api, pd.concat([make_sales_table(70, 3), table[:40]]))
    report = get_json_body(request_evaluation(api, model, overlapping_id))
    assert (report["rows"], get_warning_codes(report)) == (70, ["training_rows_left_out"])
    report = get_json_body(request_evaluation(api, model, overlapping_id, include_training_rows=True))
    assert (report["rows"], get_warning_codes(report)) == (110, ["training_rows_scored"])
    for route in ("evaluation", "members", "importances", "partial_dependence?column=size"):
        assert get_json_body(api.http.get(f"/v1/models/{model['id']}/{route}"))["model_id"] == model["id"]
    assert api.get(f"/v1/datasets/{dataset_id}/leaderboard")["boards"][0]["models"][0]["model_id"] == model["id"]


def test_rows_of_training_groups_are_excluded(api):
    def upload_customers(customer_ids, seed):
        customers = [f"c{customer_id}" for customer_id in customer_ids]
        return upload_table(api, make_sales_table(len(customers), seed).assign(customer=customers))

    fields = {"exclude": ["amount"], "evaluation": {"group": "customer"}}
    model = api.train(upload_customers(np.arange(200) % 40, 0), "large", spec=FOREST, **fields)
    report = get_json_body(request_evaluation(api, model, upload_customers(30 + np.arange(120) % 40, 1)))
    assert (report["rows"], get_warning_codes(report)) == (90, ["training_groups_left_out"])
    same_groups_id = upload_customers(np.arange(80) % 40, 2)
    assert "groups that the model trained on" in get_error_detail(request_evaluation(api, model, same_groups_id))
    report = get_json_body(request_evaluation(api, model, same_groups_id, include_training_rows=True))
    assert get_warning_codes(report) == ["training_groups_scored"]


def test_incompatible_dataset_is_rejected_with_reason(api, regressor, classifier):
    table = make_sales_table(60, 4)
    for model, invalid_table, expected_text in (
        (classifier, table.drop(columns="large"), "large"),
        (classifier, table.drop(columns="shop"), "shop"),
        (classifier, table.assign(large=table.shop), "north"),
        (regressor, table.assign(amount=table.shop), "numbers"),
        (regressor, table.assign(count=-table["count"]), "weight"),
    ):
        assert expected_text in get_error_detail(request_evaluation(api, model, upload_table(api, invalid_table)))
    assert_problem_response(request_evaluation(api, classifier, "absent"), 404)
    table.loc[:2, "large"] = ["maybe", None, "YES"]
    report = get_json_body(request_evaluation(api, classifier, upload_table(api, table)))
    assert (report["rows"], get_warning_codes(report)) == (58, ["rows_without_target", "unknown_labels"])


def test_member_report_descends_into_nested_members(api, regressor):
    url = f"/v1/models/{regressor['id']}/members"
    vote_report = api.get(url, metric="mae")
    forest, linear = vote_report["members"]
    assert (forest["name"], linear["name"]) == ("forest", "linear")
    assert forest["beats_baseline"] is linear["beats_baseline"] is True
    assert vote_report["gain"]["value"] == pytest.approx(linear["metrics"]["mae"] - regressor["metrics"]["mae"])
    forest_report = api.get(url, member="forest")
    assert forest_report["n_members"] == 30
    assert forest_report["curve"][-1]["score"] == pytest.approx(forest["metrics"]["r2"])
    assert "'linear'" in get_error_detail(api.http.get(url, params={"member": "tree"}), 404)
    assert "rmse" in get_error_detail(api.http.get(url, params={"metric": "brier"}))


def test_partial_dependence_and_importances_use_original_columns(api, regressor):
    url = f"/v1/models/{regressor['id']}"

    def get_means_by_value(column, **parameters):
        report = api.get(f"{url}/partial_dependence", column=column, **parameters)
        return dict(zip(report["values"], report["lines"][0]["mean"], strict=True))

    by_shop = get_means_by_value("shop")
    assert by_shop["west"] - by_shop["north"] == pytest.approx(3, abs=0.4)
    by_size = get_means_by_value("size")
    assert np.polyfit(list(by_size), list(by_size.values()), 1)[0] == pytest.approx(2, abs=0.2)
    by_day = get_means_by_value("day", points=2)
    first_day, last_day = by_day
    assert (first_day[:7], last_day[:7]) == ("2023-01", "2024-11")
    assert by_day[last_day] - by_day[first_day] == pytest.approx(3.5, abs=1)
    assert [column["column"] for column in api.get(f"{url}/importances")["columns"]] == ["size", "shop", "day"]
    assert "'shop'" in get_error_detail(api.http.get(f"{url}/partial_dependence?column=x"))


@pytest.mark.parametrize("route", ["predict", "predict_proba"])
def test_prediction_options_work_in_json_query_and_form(api, classifier, route):
    url = f"/v1/models/{classifier['id']}/{route}"
    table = make_sales_table(3, 5)[["day", "size", "shop"]].astype({"day": str})
    options = {"explain": True, "coverage": 0.95}
    body = get_json_body(api.http.post(url, json={"rows": table.to_dict("records"), **options}))
    assert get_json_body(api.http.post(url, content=table.to_csv(index=False), params=options)) == body
    assert get_json_body(api.http.post(url, files={"file": table.to_csv(index=False)}, data=options)) == body
    if route == "predict":
        assert Predictions.model_validate(body).model_dump(exclude_unset=True, by_alias=True) == body
        results = zip(*map(body.get, ("predictions", "probabilities", "sets", "explanations")), strict=True)
        for label, probabilities, label_set, explanation in results:
            contributions = explanation["contributions"]
            assert (explanation["class"], label_set[0], list(contributions)) == ("yes", label, ["day", "size", "shop"])
            assert explanation["base"] + sum(contributions.values()) == pytest.approx(probabilities["yes"])


def test_options_beyond_limits_are_rejected(api, training_dataset_id):
    spec = {"kind": "bagging", "estimator": {"kind": "knn"}, "n_estimators": 30}
    model = api.train(training_dataset_id, "amount", spec=spec)
    for options in ({"explain": True}, {"coverage": 0.9999}, {"coverage": 90}):
        payload = {"rows": [model["example"]] * 2000, **options}
        problem = assert_problem_response(api.http.post(f"/v1/models/{model['id']}/predict", json=payload), 422)
        assert [error["field"] for error in problem["errors"]] == list(options)


def test_unevaluated_model_rejects_only_requests_that_need_held_out_rows(api, training_dataset_id):
    fields = {"exclude": ["amount"], "evaluation": {"method": "none"}}
    model = api.train(training_dataset_id, "large", spec={"kind": "linear"}, **fields)
    url = f"/v1/models/{model['id']}"
    row = model["example"]
    for route in ("evaluation", "members", "importances"):
        assert_problem_response(api.http.get(f"{url}/{route}"), 409)
    assert_problem_response(api.http.post(f"{url}/calibrate"), 409)
    assert_problem_response(api.http.post(f"{url}/threshold", json={"maximize": "f1"}), 409)
    assert_problem_response(api.http.post(f"{url}/predict", json={"rows": [row], "coverage": 0.9}), 422)
    assert not api.predict(model["id"], [row], explain=True)["explanations"][0]["exact"]
    assert np.all(np.diff(api.get(f"{url}/partial_dependence", column="size")["lines"][0]["mean"]) > 0)
    thresholded = get_json_body(api.http.post(f"{url}/threshold", json={"threshold": 0}))
    assert thresholded["metrics"] is None
    assert api.predict(thresholded["id"], [{**row, "size": -9}])["predictions"] == ["yes"]


def test_threshold_and_calibration_create_new_versions(api, regressor, classifier):
    rows = api.get(f"/v1/datasets/{classifier['dataset_id']}/rows", limit=600)["rows"]
    original_result = api.predict(classifier["id"], rows)
    response = api.http.post("/v1/models/large-sales@1/threshold", json={"threshold": 0.2})
    thresholded = get_json_body(response)
    assert (thresholded["version"], thresholded["parent_id"]) == (2, classifier["id"])
    assert response.headers["location"] == f"/v1/models/{thresholded['id']}"
    thresholded_result = api.predict("large-sales", rows, coverage=0.9)
    expected_labels = ["yes" if row["yes"] >= 0.2 else "no" for row in original_result["probabilities"]]
    assert thresholded_result["predictions"] == expected_labels
    assert api.predict("large-sales@1", rows) == original_result
    threshold_table = api.get("/v1/models/large-sales@1/evaluation")["curves"][0]["thresholds"]
    (expected_metrics,) = (row for row in threshold_table if row["threshold"] == 0.2)
    assert thresholded["metrics"]["recall"] == pytest.approx(expected_metrics["recall"])
    assert thresholded["oob_score"] == pytest.approx(expected_metrics["accuracy"])

    for method in ("sigmoid", "isotonic"):
        payload = {"method": method, "name": method}
        calibrated = get_json_body(api.http.post("/v1/models/large-sales@2/calibrate", json=payload))
        calibrated_result = api.predict(method, rows[:100], explain=True)
        assert (calibrated["calibration"], calibrated["version"]) == (method, 1)
        assert calibrated["metrics"]["log_loss"] < classifier["metrics"]["log_loss"]
        assert calibrated_result["predictions"] == expected_labels[:100]
        assert calibrated_result["probabilities"] != thresholded_result["probabilities"][:100]
        tree_count = api.get(f"/v1/models/{method}/trees/0")["n_trees"]
        assert tree_count == api.get(f"/v1/models/{method}/members")["n_members"]
    assert_problem_response(api.http.post(f"/v1/models/{regressor['id']}/threshold", json={"threshold": 0.2}), 409)
    assert_problem_response(api.http.post(f"/v1/models/{regressor['id']}/calibrate"), 409)
    assert_problem_response(api.http.post("/v1/models/large-sales/threshold", json={}), 422)


def test_leaderboard_ranks_models_and_flags_incomparable_scores(api):
    dataset_id = upload_table(api, make_sales_table(300, 6))
    url = f"/v1/datasets/{dataset_id}/leaderboard"

    def train_model(kind, **fields):
        return api.train(dataset_id, "amount", spec={"kind": kind}, exclude=["large", "day"], **fields)["id"]

    tree_id = train_model("tree")
    linear_id = train_model("linear")
    for metric in ("r2", "rmse"):
        leaderboard = api.get(url, metric=metric)
        ranks = [(model["model_id"], model["rank"]) for model in leaderboard["boards"][0]["models"]]
        assert ranks == [(linear_id, 1), (tree_id, 2)]
        assert (leaderboard["comparable"], leaderboard["warnings"]) == (True, [])
    holdout_id = train_model("tree", evaluation={"method": "holdout"})
    unevaluated_id = train_model("tree", evaluation={"method": "none"})
    weighted_id = train_model("linear", weight="count")
    leaderboard = api.get(url)
    flags = [{model["model_id"]: model["comparable"] for model in board["models"]} for board in leaderboard["boards"]]
    assert flags == [{linear_id: True, tree_id: True, holdout_id: False, unevaluated_id: False}, {weighted_id: True}]
    assert leaderboard["comparable"] is False
    assert get_warning_codes(leaderboard) == ["different_questions", "not_comparable"]
    assert_problem_response(api.http.get(url, params={"metric": "unknown"}), 422)
    assert_problem_response(api.http.get("/v1/datasets/absent/leaderboard"), 404)


@pytest.mark.parametrize(("model_version", "dataset_version"), list(itertools.product((1, 2), repeat=2)))
def test_percentage_target_is_evaluated_on_the_scale_of_the_model(sqlite_api, model_version, dataset_version):
    def upload_rows(values, reader_version):
        content = "x,rate\n" + "".join(f"{value},{2 * value}%\n" for value in values)
        return sqlite_api.upload(content, reader_version=reader_version)["id"]

    dataset_id = upload_rows(range(0, 50, 2), model_version)
    model = sqlite_api.train(dataset_id, "rate", spec={"kind": "linear"}, task="regression")
    request = {"dataset_id": upload_rows(range(1, 50, 2), dataset_version)}
    report = get_json_body(sqlite_api.http.post(f"/v1/models/{model['id']}/evaluate", json=request))
    assert report["metrics"]["r2"] == pytest.approx(1)
