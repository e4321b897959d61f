from support.servers import assert_problem_response, get_json_body

SEARCH_SPEC = {"kind": "search", "estimator": {"kind": "tree"}, "params": {"max_depth": [1, 3]}, "cv": 3}


def test_search_reports_trials_and_best_spec(sqlite_api):
    model = sqlite_api.train(spec=SEARCH_SPEC, evaluation={})
    assert (model["spec"]["max_depth"], model["requested_spec"]["kind"]) == (3, "search")
    assert model["metrics"]["accuracy"] > 0.85
    trials = sqlite_api.get(f"/v1/models/{model['id']}/details")["details"]["trials"]
    assert [(trial["params"], trial["rank"]) for trial in trials] == [({"max_depth": 1}, 2), ({"max_depth": 3}, 1)]


def test_oob_search_with_time_column_is_rejected_at_submission(sqlite_api):
    spec = {"kind": "voting", "estimators": [{**SEARCH_SPEC, "estimator": {"kind": "random_forest"}, "cv": "oob"}]}
    problem = assert_problem_response(sqlite_api.submit(spec=spec, evaluation={"time": "sepal_length"}), 422)
    assert problem["errors"][0]["field"] == "spec.estimators.0.cv"


def test_spec_selected_by_auto_can_be_resubmitted(sqlite_api):
    model = sqlite_api.train(spec={"kind": "auto", "time_limit": 1}, evaluation={})
    assert model["spec"]["kind"] == "voting"
    assert model["metrics"]["log_loss"] < model["metrics"]["baseline"]["log_loss"]
    assert get_json_body(sqlite_api.submit(params={"dry_run": True}, spec=model["spec"]))["spec"] == model["spec"]
