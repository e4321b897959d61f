"""The client distinguishes an unset option from an explicit `False` or `None`."""

import pytest
from ensemblery import ApiError
from ensemblery.ensembles.specs.trees import RandomForestSpec

ROWS = [{"size": index, "is_large": index >= 20} for index in range(40)]


def test_false_label_is_not_treated_as_unset(client):
    default_model = client.train(ROWS, "is_large", "linear", name="client-classes")
    assert default_model["positive_class"] is True
    assert client.predict(default_model, ROWS[0], explain_class=False)["explanations"][0]["class"] is False
    assert client.predict(default_model, ROWS[0], explain=True)["explanations"][0]["class"] is True
    assert client.batches.submit(default_model, ROWS, explain_class=False)["explain_class"] is False

    model = client.train(ROWS, "is_large", "linear", name="client-classes", positive_class=False)
    assert model["positive_class"] is False
    client.aliases.set("client-classes", "production", 1)
    with pytest.raises(ApiError, match="positive class changes") as exc_info:
        client.aliases.set("client-classes", "production", 2)
    assert (exc_info.value.status, len(exc_info.value.faults)) == (409, 1)
    assert client.aliases.set("client-classes", "production", 2, force=True)["version"] == 2


def test_spec_object_omits_unset_parameters(client):
    def resolve_max_features(spec):
        return client.jobs.plan("iris", "species", spec)["spec"]["max_features"]

    assert resolve_max_features(RandomForestSpec()) == "sqrt"
    assert resolve_max_features(RandomForestSpec(max_features=None)) == "all"
