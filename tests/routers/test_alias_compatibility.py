"""An alias moves to an incompatible version only with `force`."""

import itertools

import pytest
from support.servers import assert_problem_response, get_json_body

MODEL_NAMES = (f"compatibility{number}" for number in itertools.count())
ROWS = [
    {"age": index % 7, "zip": index % 3, "y": "fraud" if index % 7 < 2 else "legit", "spend": 1.5 * index}
    for index in range(40)
]


def replace_labels(fraud, legit):
    return [row | {"y": fraud if row["y"] == "fraud" else legit} for row in ROWS]


class ModelVersions:
    """Trains the versions of one model name, and moves its alias."""

    def __init__(self, api):
        self.api = api
        self.name = next(MODEL_NAMES)
        self.alias_path = f"/v1/models/{self.name}/aliases/production"

    def train_version(self, rows=ROWS, types=(), target="y", exclude=("spend",), **fields):
        dataset = get_json_body(self.api.http.post("/v1/datasets", json={"rows": rows}, params={"types": types}))
        fields |= {"name": self.name, "spec": {"kind": "tree"}, "evaluation": {"method": "none"}, "exclude": exclude}
        return self.api.train(dataset["id"], target, **fields)["version"]

    def move_alias(self, version, **fields):
        return self.api.http.put(self.alias_path, json={"version": version, **fields})

    def roll_back_alias(self, **fields):
        return self.api.http.post(f"{self.alias_path}/rollback", json=fields)


@pytest.mark.parametrize(
    ("old_options", "new_options", "expected_changes"),
    [
        (
            {},
            {"target": "spend", "exclude": ["y"]},
            ["classification to regression", "'y' to 'spend'", "'fraud', 'legit' (string) to none"],
        ),
        ({}, {"rows": replace_labels("fraud", "ok")}, ["to 'fraud', 'ok'"]),
        ({"rows": replace_labels(1, 0)}, {"rows": replace_labels(True, False)}, ["(boolean)"]),
        ({}, {"positive_class": "legit"}, ["positive class changes from 'fraud' to 'legit'"]),
        (
            {},
            {"exclude": [], "types": ["zip:category"]},
            ["'zip' changes type from number to category", "'spend' is newly required"],
        ),
    ],
)
def test_incompatible_move_lists_changes_and_requires_force(sqlite_api, old_options, new_options, expected_changes):
    versions = ModelVersions(sqlite_api)
    get_json_body(versions.move_alias(versions.train_version(**old_options)))
    conflict = assert_problem_response(versions.move_alias(versions.train_version(**new_options)), 409)
    for error, expected in zip(conflict["errors"], expected_changes, strict=True):
        assert expected in error["message"]
        assert expected in conflict["detail"]
    assert sqlite_api.get(versions.alias_path)["version"] == 1
    assert get_json_body(versions.move_alias(2, force=True))["version"] == 2
    assert get_json_body(versions.roll_back_alias())["version"] == 1


def test_fewer_inputs_and_another_letter_case_are_compatible(sqlite_api):
    versions = ModelVersions(sqlite_api)
    get_json_body(versions.move_alias(versions.train_version()))
    renamed_rows = [{"AGE": row["age"], "y": row["y"]} for row in ROWS]
    get_json_body(versions.move_alias(versions.train_version(renamed_rows, exclude=[])))
    assert sqlite_api.predict(f"{versions.name}@production", [{"age": 0, "zip": 1}])["predictions"] == ["fraud"]
    assert [error["column"] for error in assert_problem_response(versions.move_alias(1), 409)["errors"]] == ["zip"]


def test_rollback_past_deleted_version_checks_compatibility(api):
    versions = ModelVersions(api)
    get_json_body(versions.move_alias(versions.train_version(target="spend", exclude=["y"])))
    get_json_body(versions.move_alias(versions.train_version(), force=True))
    get_json_body(versions.move_alias(versions.train_version()))
    assert api.http.delete(f"/v1/models/{versions.name}@2").status_code == 204
    assert "classification to regression" in assert_problem_response(versions.roll_back_alias(), 409)["detail"]
    assert get_json_body(versions.roll_back_alias(force=True))["version"] == 1
