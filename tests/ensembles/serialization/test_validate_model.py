from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from ensemblery.ensembles.core.assertions import check_fields
from ensemblery.ensembles.core.model import Model
from ensemblery.ensembles.core.serializable import ModelFormatError, Serializable
from ensemblery.ensembles.models.voting import ConstantModel, VotingModel
from ensemblery.ensembles.serialization import model_file
from ensemblery.ensembles.serialization.validate_model import check_model
from ensemblery.ensembles.trees import nodes
from support.learning import SPECS_BY_KIND, TASK_CLASS_COUNTS, fit_from_spec, make_mixed_dataset
from support.model_files import generate_mutated_files

CATEGORY_COUNTS = make_mixed_dataset(10, 0).table.category_counts
ADABOOST_SPEC = {"kind": "adaboost", "n_estimators": 3, "cv": 0}


@cache
def dump_every_kind(class_count):
    """Return the model file of a voting ensemble with a member of every kind."""
    spec = {
        "kind": "voting",
        "estimators": [*SPECS_BY_KIND.values(), ADABOOST_SPEC, {**SPECS_BY_KIND["mlp"], "solver": "adamw"}],
    }
    return model_file.dump_document({"model": fit_from_spec(spec, make_mixed_dataset(90, class_count)).model})


def replace_in_array(model, field, index, value):
    return replace(model, **{field: replace_element(getattr(model, field), index, value)})


def replace_element(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def test_every_model_class_has_a_validator():
    model_file._import_learners()
    model_classes = [cls for cls in Serializable.classes_by_tag.values() if issubclass(cls, Model)]
    assert check_fields.dispatch(object) not in map(check_fields.dispatch, model_classes)


@pytest.mark.parametrize("class_count", TASK_CLASS_COUNTS.values())
def test_trained_models_are_valid_only_for_their_columns_and_task(class_count):
    for member in model_file.load_document(dump_every_kind(class_count))["model"].members:
        check_model(member, CATEGORY_COUNTS, class_count)
        for signature in (
            (CATEGORY_COUNTS[:1], class_count),
            (replace_element(CATEGORY_COUNTS, 1, 5), class_count),
            (CATEGORY_COUNTS, 4),
        ):
            with pytest.raises(ModelFormatError, match="in model"):
                check_model(member, *signature)


@pytest.mark.parametrize("kind", ["linear", "knn", "tree", "gradient_boosting"])
def test_members_with_repeated_features_are_valid(kind):
    data = make_mixed_dataset(90, 3)
    spec = {"kind": "bagging", "estimator": SPECS_BY_KIND[kind], "n_estimators": 6, "bootstrap_features": True}
    model = fit_from_spec(spec, data).model
    loaded = model_file.load_document(model_file.dump_document({"model": model}))["model"]
    check_model(loaded, CATEGORY_COUNTS, 3)
    np.testing.assert_array_equal(loaded.predict(data.table), model.predict(data.table))


@pytest.fixture(scope="module")
def forest():
    return fit_from_spec({**SPECS_BY_KIND["random_forest"], "n_estimators": 2}, make_mixed_dataset(200, 3)).model


def find_first_leaf(model):
    index = 0
    while model.nodes[index] >= 0:
        index += nodes.unpack_offset(model.nodes[index])
    return index


def replace_first_leaf(model, node):
    return replace_in_array(model, "nodes", find_first_leaf(model), node)


def replace_root(model, node):
    return replace_in_array(model, "nodes", 0, node)


def replace_edge(model, index, value):
    binning = replace_in_array(model.features.binning, "edges", index, value)
    return replace(model, features=replace(model.features, binning=binning))


@pytest.mark.parametrize(
    ("corrupt", "expected_message"),
    [
        (lambda model: replace_root(model, nodes.pack_numeric_split(0, 0, 5, 0)), "children"),  # a cycle
        (lambda model: replace_root(model, nodes.pack_numeric_split(model.node_offsets[1], 0, 5, 0)), "children"),
        (lambda model: replace_root(model, nodes.pack_numeric_split(2, 0, 5, 0)), "unreachable"),
        (lambda model: replace_root(model, nodes.pack_numeric_split(1, 5, 5, 0)), "feature index is out of range"),
        (lambda model: replace_root(model, nodes.pack_categorical_split(1, 0)), "invalid for its feature type"),
        (lambda model: replace_first_leaf(model, nodes.pack_leaf(10**6, 1)), "leaf whose values"),
        (lambda model: replace_first_leaf(model, nodes.pack_leaf(0, 0)), "leaf whose values"),
        (lambda model: replace(model, nodes=model.nodes.astype(np.int32)), "`nodes` has the wrong type"),
        (lambda model: replace_in_array(model, "output_indices", -1, 3), "`outputs` has a value outside 0 to 2"),
        (lambda model: replace(model, cover=model.cover[:-1]), "`cover` cannot be"),
        (lambda model: replace_in_array(model, "leaf_values", 0, np.nan), "`values`"),
        (lambda model: replace_in_array(model, "node_offsets", 1, 10**9), "not in ascending order"),
        (lambda model: replace(model, link="softmax"), "several outputs"),
        (lambda model: replace(model, link="exp"), "`link` must be one of"),
        (lambda model: replace_edge(model, (0, 3), -5), "`edges` must ascend"),
        (lambda model: replace_edge(model, (1, 4), 4.5), "do not match its levels"),
    ],
)
def test_corrupt_tree_is_rejected_with_a_specific_message(forest, corrupt, expected_message):
    with pytest.raises(ModelFormatError, match=f"in model > 1, .*{expected_message}"):
        check_model(VotingModel((forest, corrupt(forest)), np.ones(2), "soft"), CATEGORY_COUNTS, 3)


@pytest.mark.parametrize(
    ("member_count", "depth", "expected_message"), [(1, 60, "too deeply"), (10, 20, "shared references")]
)
def test_small_file_cannot_demand_unbounded_work(member_count, depth, expected_message):
    model = ConstantModel(np.ones(1))
    for _ in range(depth):
        model = VotingModel((model,) * member_count, np.ones(member_count), "soft")
    with pytest.raises(ModelFormatError, match=expected_message):
        check_model(model, CATEGORY_COUNTS, 0)


@pytest.mark.parametrize("class_count", TASK_CLASS_COUNTS.values())
def test_mutated_file_is_rejected_or_predicts(class_count):
    matrix = make_mixed_dataset(70, class_count, seed=1).table
    valid_models = []
    for mutated_file in generate_mutated_files(dump_every_kind(class_count), 300, seed=class_count):
        with suppress(ModelFormatError), np.errstate(all="ignore"):
            model = model_file.load_document(mutated_file).get("model")
            check_model(model, CATEGORY_COUNTS, class_count)
            valid_models.append(model)
    with np.errstate(all="ignore"):
        assert {model.predict(matrix).shape for model in valid_models} == {(70, class_count or 1)}
    assert len(valid_models) < 150
