import numpy as np
import pytest
from support.servers import assert_problem_response

STUMP_SPEC = {"kind": "tree", "max_depth": 1}


def test_name_resolves_to_newest_version_and_version_refs_are_stable(api):
    def get_serving_model_id(ref):
        return api.predict(ref, [first["example"]])["model_id"]

    first = api.train(spec=STUMP_SPEC, name="größe-v1.x")
    assert get_serving_model_id("größe-v1.x") == first["id"]
    second = api.train(spec=STUMP_SPEC, name="größe-v1.x")
    assert (get_serving_model_id("größe-v1.x"), get_serving_model_id("größe-v1.x@1")) == (second["id"], first["id"])
    assert [item["version"] for item in api.get("/v1/models", name="größe-v1.x")["items"]] == [2, 1]

    assert "@2" in assert_problem_response(api.http.delete("/v1/models/größe-v1.x"), 409)["detail"]
    assert api.http.delete("/v1/models/größe-v1.x@2").status_code == 204
    assert get_serving_model_id("größe-v1.x") == first["id"]
    assert_problem_response(api.http.post(f"/v1/models/{second['id']}/predict", json={"rows": []}), 404)
    assert api.train(spec=STUMP_SPEC, name="größe-v1.x")["version"] == 3


def test_model_predicts_after_dataset_is_deleted(api):
    dataset = api.upload("x,y\n" + "1,a\n2,b\n" * 5)
    model = api.train(dataset["id"], "y", spec=STUMP_SPEC)
    assert api.http.delete(f"/v1/datasets/{dataset['id']}").status_code == 204
    assert api.predict(model["id"], [{"x": 2}])["predictions"] == ["b"]


def test_oob_rows_index_dataset_and_reproduce_oob_score(api):
    labels = ["" if x % 10 == 0 else "ab"[x % 7 < 3] for x in range(100)]
    dataset = api.upload("x,y\n" + "".join(f"{x % 20},{label}\n" for x, label in enumerate(labels)))
    model = api.train(dataset["id"], "y", spec={"kind": "random_forest", "n_estimators": 3})
    url = f"/v1/models/{model['id']}"
    out_of_bag = api.get(f"{url}/oob")
    assert out_of_bag["total"] == model["oob_rows"] < 90
    assert out_of_bag["targets"] == [labels[row] for row in out_of_bag["rows"]]
    assert np.mean(np.array(out_of_bag["predictions"]) == out_of_bag["targets"]) == pytest.approx(model["oob_score"])
    assert api.get(f"{url}/oob", offset=5, limit=2)["probabilities"] == out_of_bag["probabilities"][5:7]
    last_point = api.get(f"{url}/details")["oob_curve"][-1]
    assert (last_point["n_estimators"], last_point["score"], last_point["rows"]) == (
        3,
        model["oob_score"],
        model["oob_rows"],
    )
    assert_problem_response(api.http.get(f"/v1/models/{api.train(spec=STUMP_SPEC)['id']}/oob"), 409)


def test_every_tree_of_nested_model_can_be_fetched(api):
    inner = {"kind": "voting", "name": "a/b", "estimators": [{"kind": "linear"}, {**STUMP_SPEC, "name": "stump"}]}
    members = [{"kind": "random_forest", "n_estimators": 4}, inner]
    model = api.train(spec={"kind": "stacking", "estimators": members, "final_estimator": STUMP_SPEC})
    trees_url = f"/v1/models/{model['id']}/trees"
    member_paths = [api.get(f"{trees_url}/{index}")["member"] for index in range(6)]
    assert member_paths == [["random_forest"]] * 4 + [["a/b", "stump"], ["final_estimator"]]

    stump = api.get(f"{trees_url}/0", member=["a/b", "stump"])
    assert (stump["n_trees"], stump["tree"]) == (1, api.get(f"{trees_url}/4")["tree"])
    assert "petal_" in str(stump["tree"])
    assert not any(column in str(api.get(f"{trees_url}/5")["tree"]) for column in model["features"])
    assert "6 trees" in assert_problem_response(api.http.get(f"{trees_url}/6"), 404)["detail"]
    assert "random_forest" in assert_problem_response(api.http.get(f"{trees_url}/0?member=forest"), 404)["detail"]
