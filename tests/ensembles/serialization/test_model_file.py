import json
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ensemblery.ensembles.core.serializable import ModelFormatError, Serializable
from ensemblery.ensembles.models.voting import ConstantModel, VotingModel
from ensemblery.ensembles.serialization.model_file import dump_document, load_document
from support.learning import SPECS_BY_KIND, fit_from_spec, make_mixed_dataset
from support.model_files import build_model_file


def make_manifest(**overrides):
    """Return the manifest of a constant model, with `overrides` applied to its array and object entries."""
    array = {"type": "<f8", "shape": [2], "offset": 0}
    model = {"tag": "constant", "fields": {"answer": {"array": 0}}}
    array, model = ({key: overrides.get(key, value) for key, value in entry.items()} for entry in (array, model))
    return {"arrays": [array], "objects": [model], "document": {"dict": {"model": {"object": 0}}}}


def test_json_values_round_trip():
    document = {"array": 1, "dict": {"object": 0}, "nested": [(1, [2.5, None]), "é\ud800", True, 10**30, -np.inf]}
    assert load_document(dump_document(document)) == document


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6, dtype=np.uint8),
        np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        np.arange(10, dtype=">i4")[::3],
        np.zeros((0, 3), np.float32),
        np.array(np.nan),
        np.array([True, False]),
    ],
)
def test_loaded_arrays_are_equal_aligned_and_writable(array):
    loaded = load_document(dump_document({"first": np.zeros(3, np.uint8), "array": array}))["array"]
    np.testing.assert_array_equal(loaded, array.astype(array.dtype.newbyteorder("=")), strict=True)
    assert loaded.flags.writeable
    assert not loaded.size or loaded.ctypes.data % 64 == 0


def test_shared_objects_are_stored_once_and_keep_their_identity():
    member = ConstantModel(np.random.default_rng(0).random(10_000))
    file = dump_document({"model": VotingModel((member,) * 20, np.ones(20), "soft"), "prediction": member.prediction})
    loaded = load_document(file)
    assert len(file) < 1.1 * member.prediction.nbytes
    assert loaded["model"].members[0] is loaded["model"].members[19]
    assert loaded["model"].members[0].prediction is loaded["prediction"]


def test_file_bytes_do_not_depend_on_thread_count():
    document = {"array": np.random.default_rng(0).integers(9, size=1_000_000)}
    assert dump_document(document, thread_count=1) == dump_document(document, thread_count=3)


@pytest.mark.parametrize("value", [object(), np.array(["text"]), np.array([None]), {1: 2}])
def test_unsupported_values_raise_type_error(value):
    with pytest.raises(TypeError, match="cannot hold"):
        dump_document({"value": value})


def test_file_in_the_documented_layout_loads():
    file = build_model_file(make_manifest(), struct.pack("<2d", 0.25, 0.75))
    assert load_document(file)["model"].prediction.tolist() == [0.25, 0.75]


def test_every_truncation_and_corrupt_byte_is_rejected():
    file = dump_document({"model": ConstantModel(np.ones(2))})
    for offset in range(len(file)):
        for corrupt_file in (file[:offset], file[:offset] + bytes([file[offset] ^ 1]) + file[offset + 1 :]):
            with pytest.raises(ModelFormatError):
                load_document(corrupt_file)


@pytest.mark.parametrize(
    ("file", "expected_message"),
    [
        (build_model_file(make_manifest(), bytes(16), version=99), "format 99"),
        (build_model_file(make_manifest(), bytes(16), declared_array_bytes=2**50), "limit"),
        (build_model_file(make_manifest(), bytes(8), declared_array_bytes=16), "fewer bytes"),
        (build_model_file(make_manifest(type="|O"), bytes(16)), "invalid `type`"),
        (build_model_file(make_manifest(shape=[3]), bytes(16)), "past the end"),
        (build_model_file(make_manifest(tag="oracle"), bytes(16)), "'oracle'"),
        (build_model_file(make_manifest(fields={"answer": {"object": 0}}), bytes(16)), "out of range"),
        (build_model_file(make_manifest(fields={"answer": {"array": -1}}), bytes(16)), "unknown marker"),
        (build_model_file(make_manifest() | {"arrays": make_manifest()["arrays"] * 2}, bytes(16)), "overlap"),
        (build_model_file([]), "must have `arrays`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_inconsistent_file_is_rejected(file, expected_message):
    with pytest.raises(ModelFormatError, match=expected_message):
        load_document(file)


def test_new_process_predicts_with_every_kind_without_scikit_learn(tmp_path):
    data = make_mixed_dataset(80, 3)
    model = fit_from_spec({"kind": "voting", "estimators": list(SPECS_BY_KIND.values())}, data).model
    document = {"model": model, "values": data.table.values, "category_counts": data.table.category_counts}
    (tmp_path / "model").write_bytes(dump_document(document))
    script = """
import json, pathlib, sys
from ensemblery.ensembles.core import data
from ensemblery.ensembles.serialization import model_file
document = model_file.load_document(pathlib.Path("model").read_bytes())
predictions = document["model"].predict(data.FeatureMatrix(document["values"], document["category_counts"]))
print(json.dumps([predictions.tolist(), "sklearn" in sys.modules]))
"""
    stdout = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert json.loads(stdout) == [model.predict(data.table).tolist(), False]


def test_format_docs_list_every_tag():
    with pytest.raises(ModelFormatError):
        load_document(build_model_file(make_manifest(tag="unknown"), bytes(16)))  # an unknown tag imports every learner
    page = (Path(__file__).parents[3] / "docs/model-format.md").read_text()
    assert [tag for tag in Serializable.classes_by_tag if f"`{tag}`" not in page] == []
