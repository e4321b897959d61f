"""The parts of the OpenAPI document that generated clients depend on."""

import json
import re

import pytest
from ensemblery.main import app
from ensemblery.schemas.components import PUBLISHED_COMPONENT_NAMES
from ensemblery.schemas.examples import JOB_EXAMPLES
from jsonschema import Draft202012Validator
from support.servers import PROJECT_ROOT

COMPONENT_NAMES = """
AdaBoostSpec Alias AliasMove AliasRollback Aliases Answers AutoSpec BaggingSpec Batch BatchPage BatchRequest Bin
BlendingSpec Board CalibrateRequest CalibrationCurve ClassCurves ClassFigures ColumnDrift ColumnProfile ColumnRule
Contender CurvePoint Dataset DatasetSummary DatasetSummaryPage DependenceLine Details Drift EvaluateRequest Evaluation
EvaluationReport Explanation ExtraTreesSpec Fault Gain GradientBoostingSpec Headline Health Histogram Importance
Importances InferenceReply InferenceRequest InputProperty InputSchema InvocationReply InvocationRequest Job JobPage
JobPlan JobRequest JsonValue Key KeyPage KeyRequest KnnSpec Leaderboard LevelCount LinearSpec Member MembersReport
Metrics MlpSpec Model ModelMetadata ModelReadiness ModelSummary ModelSummaryPage NewKey Notice Options OutOfBagRows
Overlap PartialDependence PrecisionRecallCurve PredictRequest Predictions Preview Probabilities ProbabilityMatrix
Problem ProtocolError RandomForestSpec Range ReadOptions ResidualPoints Residuals RocCurve Scores SearchSpec
ServerHealth ServerMetadata ServerReadiness Shares Spec SplitFrame StackingSpec SvmSpec Tensor TensorMetadata
ThresholdRequest ThresholdRow Tree TreeSpec UploadRequest VotingSpec WantedOutput Worker WorkerPage
"""


@pytest.fixture(scope="module")
def document():
    return app.openapi()


def test_operation_ids_match_api_reference(document):
    """Generated clients name their functions after the ids, so renaming one breaks users' code."""
    api_reference = (PROJECT_ROOT / "docs/api.md").read_text()
    documented_operations = re.findall(r"^\| `([A-Z]+) (\S+)` \| `(\w+)` \|", api_reference, re.MULTILINE)
    served_operations = [
        (method.upper(), path, operation["operationId"])
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    ]
    assert sorted(served_operations) == sorted(documented_operations)
    assert len({operation_id for *_, operation_id in served_operations}) == len(served_operations)


def test_component_names_are_stable(document):
    """Generated clients name their types after the components, so renaming one breaks users' code."""
    assert set(document["components"]["schemas"]) == set(COMPONENT_NAMES.split())


def test_renamed_classes_keep_published_titles_and_references(document):
    schemas = document["components"]["schemas"]
    for published_name in PUBLISHED_COMPONENT_NAMES.values():
        assert schemas[published_name]["title"] == published_name
    assert schemas["Problem"]["properties"]["errors"]["items"] == {"$ref": "#/components/schemas/Fault"}
    assert schemas["Predictions"]["properties"]["warnings"]["items"] == {"$ref": "#/components/schemas/Notice"}


def test_route_docstring_is_split_into_summary_and_description(document):
    operations = document["paths"]["/v1/jobs"]
    assert operations["post"]["summary"] == "Submit a training job"
    assert operations["post"]["description"].startswith("Only `dataset_id` and `target` are required.")
    assert "description" not in operations["get"]


def test_references_and_components_correspond(document):
    referenced_names = set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document)))
    assert referenced_names == set(document["components"]["schemas"])


def test_spec_is_single_discriminated_union(document):
    schemas = document["components"]["schemas"]
    assert json.dumps(document).count('"discriminator"') == 1
    for kind, reference in schemas["Spec"]["discriminator"]["mapping"].items():
        schema = schemas[reference.rpartition("/")[2]]
        assert (schema["properties"]["kind"]["const"], schema["required"][0]) == (kind, "kind")
    assert schemas["Model"]["properties"]["spec"]["$ref"].endswith("/Spec")

    validator = Draft202012Validator({"$ref": "#/components/schemas/JobRequest", "components": document["components"]})
    for example in JOB_EXAMPLES.values():
        validator.validate(example["value"])
    for spec in ({}, {"kind": "tree", "n_estimators": 5}, {"kind": "bagging", "estimator": {"kind": "unknown"}}):
        assert not validator.is_valid({"dataset_id": "iris", "target": "species", "spec": spec})


def test_optional_field_publishes_default_as_extension(document):
    seed_schema = document["components"]["schemas"]["JobRequest"]["properties"]["seed"]
    assert "default" not in seed_schema
    assert seed_schema["x-default"] == 0
    assert seed_schema["description"].endswith("Default: `0`.")
