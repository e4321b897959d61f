import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from ensemblery import tables
from ensemblery.ensembles.core.data import FeatureMatrix, TrainingData
from ensemblery.ensembles.models.voting import ConstantModel, VotingModel, predict_class_indices
from ensemblery.ensembles.solvers.recalibration import IsotonicCalibrator, SigmoidCalibrator
from ensemblery.onnx_export import NotExportableError, export_onnx, graph
from support.learning import KNN_SPEC, LINEAR_SPEC, PARENT_SPEC_FACTORIES, SPECS_BY_KIND, TREE_SPEC, fit_from_spec
from support.mixed_table import SHOP_READ_OPTIONS, columns_to_rows, make_shop_dataset

FOREST_SPEC = SPECS_BY_KIND["random_forest"]
BOOSTING_SPEC = SPECS_BY_KIND["gradient_boosting"]
SPECS = {
    **{kind: spec for kind, spec in SPECS_BY_KIND.items() if kind != "knn"},
    "shallow_forest": {**FOREST_SPEC, "min_samples_leaf": 15},
    "piecewise_linear_network": {**SPECS_BY_KIND["mlp"], "solver": "adamw", "bins": 4},
    "one_leaf": {**FOREST_SPEC, "min_samples_leaf": 10_000},
    "bagged_trees": {"kind": "bagging", "n_estimators": 4, "max_features": 0.5},
    "boosted_trees": {"kind": "adaboost", "n_estimators": 6, "cv": 0, "estimator": {**TREE_SPEC, "max_depth": 3}},
    "stack_of_trees": {
        **PARENT_SPEC_FACTORIES["stacking"](LINEAR_SPEC),
        "final_estimator": FOREST_SPEC,
        "passthrough": True,
    },
    "nested": {**PARENT_SPEC_FACTORIES["voting"](PARENT_SPEC_FACTORIES["blending"](BOOSTING_SPEC)), "weights": [3, 1]},
}


class ExportedModel:
    """Fits `spec` to `columns`, whose target is `y`, and loads the exported model in ONNX Runtime."""

    def __init__(self, spec, columns, threshold=None, **read_options):
        table = tables.read_frame(columns, tables.ReadOptions(**read_options))
        prepared = tables.prepare_training_set(table, tables.ColumnRoles("y"))
        self.class_labels = prepared.classes
        self.schema = prepared.schema
        self.threshold = threshold
        data = TrainingData.from_matrix(
            FeatureMatrix(prepared.values, prepared.category_counts), prepared.target, class_names=prepared.class_names
        )
        self.export_model(fit_from_spec(spec, data).model)

    def export_model(self, model):
        self.model = model
        self.file = export_onnx(model, self.schema, self.class_labels, self.threshold, "test")
        onnx.checker.check_model(self.file, full_check=True)
        self.session = onnxruntime.InferenceSession(self.file)

    def predict(self, columns):
        input_names = json.loads(self.session.get_modelmeta().custom_metadata_map["inputs"])
        feed = {}
        for column in self.schema.inputs:
            cells = columns[column.name]
            texts = np.array(["" if cell is None else str(cell) for cell in cells], object)
            feed[input_names[column.name]] = (np.array(cells, float) if column.type == "number" else texts)[:, None]
        return self.session.run(None, feed)

    def assert_matches(self, columns):
        values = self.schema.encode_rows(columns_to_rows(columns))[0]
        expected = self.model.predict(FeatureMatrix(values, self.schema.category_counts))
        predictions, *probabilities = self.predict(columns)
        if not self.class_labels:
            np.testing.assert_allclose(predictions, expected[:, 0], rtol=1e-9, atol=1e-12, strict=True)
            assert not probabilities
            return
        np.testing.assert_allclose(probabilities[0], expected, rtol=0, atol=1e-9, strict=True)
        class_indices = predict_class_indices(probabilities[0], self.threshold)
        assert predictions.tolist() == [self.class_labels[index] for index in class_indices]


def make_test_columns(class_count):
    """Return test columns with unseen categories and extreme numbers."""
    test_columns = make_shop_dataset(200, class_count, seed=1, item_count=200)
    for name in ("wood", "town", "item"):
        test_columns[name][:10] = ["never seen"] * 10
    test_columns["size"][:4] = [np.inf, -np.inf, 1e300, -1e300]
    return test_columns


@pytest.mark.parametrize("class_count", [0, 2, 4])
@pytest.mark.parametrize("name", SPECS)
def test_each_kind_matches_with_missing_unseen_and_high_cardinality_values(name, class_count):
    exported = ExportedModel(SPECS[name], make_shop_dataset(class_count=class_count), **SHOP_READ_OPTIONS)
    assert exported.schema.column_names == ["size", "count", "wood", "town", "item", "sold"]
    assert exported.schema.category_counts.max() > 254
    exported.assert_matches(make_test_columns(class_count))


@pytest.mark.parametrize(
    ("spec", "class_count"),
    [
        *[({**BOOSTING_SPEC, "loss": loss}, 0) for loss in ("absolute_error", "huber", "quantile", "poisson")],
        *[
            ({**spec, "voting": "hard"}, class_count)
            for spec in (FOREST_SPEC, SPECS_BY_KIND["voting"], SPECS_BY_KIND["bagging"])
            for class_count in (2, 3)
        ],
        *[({"kind": "svm", "kernel": kernel}, 3) for kernel in ("linear", "poly", "sigmoid")],
        *[({**SPECS_BY_KIND["mlp"], "activation": activation}, 2) for activation in ("tanh", "logistic", "identity")],
        *[
            ({**SPECS_BY_KIND["stacking"], "stack_method": method}, 3)
            for method in ("predict_proba", "decision_function")
        ],
        ({**SPECS["boosted_trees"], "n_estimators": 12}, 3),
    ],
)
def test_each_option_matches(spec, class_count):
    exported = ExportedModel(spec, make_shop_dataset(class_count=class_count, item_count=20), **SHOP_READ_OPTIONS)
    exported.assert_matches(make_test_columns(class_count))


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("calibrator_class", [SigmoidCalibrator, IsotonicCalibrator])
def test_calibrated_model_matches(calibrator_class, class_count):
    exported = ExportedModel(FOREST_SPEC, make_shop_dataset(class_count=class_count), **SHOP_READ_OPTIONS)
    test_columns = make_test_columns(class_count)
    labels = np.array([exported.class_labels.index(label) for label in test_columns["y"]])
    exported.export_model(
        calibrator_class.fit(exported.model, exported.predict(test_columns)[1], labels, np.ones(len(labels)))
    )
    exported.assert_matches(make_shop_dataset(class_count=class_count, seed=2))


def test_values_within_one_ulp_of_a_bin_edge_match():
    x = 16_777_216 + np.random.default_rng(0).random(200)  # float32 cannot distinguish these
    exported = ExportedModel(TREE_SPEC, {"x": x, "y": np.arange(200.0)})
    edges = exported.model.features.get_bin_edges()[0, :199]
    values = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
    exported.assert_matches({"x": values.tolist()})
    assert len(set(exported.predict({"x": values})[0])) == 200


def test_categorical_leaves_that_differ_only_in_class_are_not_merged():
    categories = [f"category {code}" for code in range(7)] * 10
    exported = ExportedModel(TREE_SPEC, {"x": categories, "y": categories})
    assert exported.predict({"x": categories})[0].tolist() == categories


def test_inputs_are_parsed_with_the_column_rules():
    columns = {
        "wood": ["Red oak", "ash", "unknown", "elm"] * 10,
        "zip": ["00731", "12", "2.5", "7"] * 10,
        "member": [True, False, False, True, None] * 8,
        "size": [1, -999, 3, 4, 5] * 8,
        "y": np.arange(40.0) % 20,
    }
    exported = ExportedModel(LINEAR_SPEC, columns, missing=["unknown", "-999"], types={"zip": "category"})
    assert [column.type for column in exported.schema.inputs] == ["category"] * 3 + ["number"]
    test_values = {
        "wood": ["red oak", " ASH ", "Unknown", "  ", "Red Oak"],
        "zip": ["00731", "731", "12.0", "2.5", "8"],
        "member": [True, "false", "1", "0", "maybe"],
        "size": [-999, 2, None, -998, 0],
    }
    exported.assert_matches(test_values)
    exported.assert_matches(dict.fromkeys(test_values, (None,)))


def test_dates_and_times_are_parsed_in_the_graph():
    rng = np.random.default_rng(0)
    timestamps = np.datetime64("1890-01-01") + rng.integers(250 * 365 * 86_400_000, size=300).astype("m8[ms]")
    texts = timestamps.astype(str).tolist()
    exported = ExportedModel(
        LINEAR_SPEC, {"date": texts, "time": [text[11:19] for text in texts], "y": rng.random(300)}
    )
    spellings = ["2024-02-29", "2024-03-25 14:30", "2024-03-25T23:59:59Z", "2000-01-01T00:10:00-05:30", "NaT", None]
    test_values = [*texts, *spellings, "1900-03-01 01:00:00.1234567+02:00"]
    exported.assert_matches(
        {"date": test_values, "time": ["14:30", None, *[text[11:] for text in texts], *["00:00Z"] * 5]}
    )
    for invalid_date in ("25/03/2024", "2023-02-29", "2024-03-25T25:00"):
        with pytest.raises(Exception, match=r"The input 'date' must be: A date"):
            exported.predict({"date": ["2024-03-25", invalid_date], "time": ["14:30"] * 2})


@pytest.mark.parametrize("labels", [[False, True], [3, 10], [0.5, 2], ["no", "sí"]])
def test_labels_keep_their_type_and_follow_the_threshold(labels):
    exported = ExportedModel(LINEAR_SPEC, {"x": [0, 0.5, 0.5, 1] * 5, "y": labels * 10}, threshold=0.8)
    exported.assert_matches({"x": np.linspace(-3, 3, 30).tolist()})
    predictions, probabilities = exported.predict({"x": [0.6, 9]})
    assert 0.5 < probabilities[0, 1] < 0.8
    assert predictions.tolist() == labels
    assert predictions.dtype.kind == np.array(labels).dtype.kind.replace("U", "O")
    exported.threshold = 0.25
    exported.export_model(ConstantModel(np.array([0.75, 0.25])))
    assert exported.predict({"x": [None]})[0].tolist() == labels[1:]


def test_column_name_may_collide_with_an_output_or_intermediate_tensor():
    rng = np.random.default_rng(0)
    columns = {name: rng.random(30) for name in ("predictions", "predictions_", "_1", "größe m²", "y")}
    exported = ExportedModel(LINEAR_SPEC, columns)
    assert [graph_input.name for graph_input in exported.session.get_inputs()] == [
        "predictions__",
        "predictions_",
        "_1",
        "größe m²",
    ]
    exported.assert_matches({name: cells.tolist() for name, cells in columns.items()})


def test_error_names_the_unexportable_member():
    with pytest.raises(NotExportableError, match="Its member 'voting > knn' is a `knn`"):
        ExportedModel(
            PARENT_SPEC_FACTORIES["stacking"](PARENT_SPEC_FACTORIES["voting"](KNN_SPEC)), make_shop_dataset(60)
        )


def test_size_estimate_rejects_an_oversized_file(monkeypatch):
    exported = ExportedModel({**FOREST_SPEC, "n_estimators": 30}, make_shop_dataset(class_count=3))
    doubled_model = VotingModel((exported.model, replace(exported.model)), np.ones(2), "soft")
    monkeypatch.setattr(graph, "MAX_FILE_BYTES", int(1.5 * len(exported.file)))
    with pytest.raises(NotExportableError, match="larger than"):
        exported.export_model(doubled_model)


@pytest.mark.parametrize(
    "categories", [["Dark blue", "McCoy (jr.)", "Straße", "Émile", "a|b", "yes"], ["a", "A", "Mb"]]
)
def test_category_case_and_spacing_variants_match(categories):
    columns = {"category": [*categories, None] * 10, "y": [float(index) for index in range(len(categories) + 1)] * 10}
    transforms = [str.swapcase, str.casefold, lambda text: f"\t{text.replace(' ', '  ')}\xa0", lambda text: text + "x"]
    variants = [transform(category) for category in [*categories, ""] for transform in transforms]
    ExportedModel(LINEAR_SPEC, columns).assert_matches({"category": variants})
