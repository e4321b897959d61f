"""Validation of an exported file's metadata against the response schemas that will serve it."""

from typing import TYPE_CHECKING

import orjson
from pydantic import BaseModel, ConfigDict, ValidationError

from ..db.model_metadata import ModelMetadata, StoredDescription, StoredDetails, StoredSummary
from ..ensembles.core.serializable import ModelFormatError
from ..ensembles.specs import parse_spec
from ..errors import InputError
from ..validation import make_error_details
from .models import Model, ModelDetails
from .reports import EvaluationReport, HeadlineMetric, MembersReport, Scores

if TYPE_CHECKING:
    from ..inference.exported_model import ExportedModel
    from ..inference.predictor import Predictor


class _Metrics(BaseModel):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: Scores

    method: str
    rows: int
    baseline: Scores
    headline: HeadlineMetric
    group: str | None = None
    time: str | None = None


class _Model(Model):
    metrics: _Metrics | None  # type: ignore[assignment]


class _Details(ModelDetails):
    error_rises: dict[str, float] | None = None


class _Reports(BaseModel):
    evaluation: EvaluationReport | None = None
    members: MembersReport | None = None


class _ExportedMetadata(BaseModel):
    """The `about` section of an exported file."""

    model: _Model
    details: _Details
    reports: _Reports


def validate_model_metadata(exported_model: ExportedModel) -> ModelMetadata:
    """Return the metadata to store for an imported model, or raise `InputError` if it is invalid."""
    from ..inference.exported_model import make_invalid_file_error  # deferred: the module imports Numba

    try:
        metadata = _ExportedMetadata.model_validate_json(orjson.dumps(exported_model.metadata), strict=True)
        _check_consistency(metadata.model, exported_model.predictor)
    except ValidationError as error:
        errors = make_error_details(error.errors(), exported_model.metadata, "about")
        raise make_invalid_file_error(InputError(*errors[:3])) from None
    except (ModelFormatError, InputError) as error:
        raise make_invalid_file_error(error) from None
    fields = metadata.model.model_dump(mode="json") | {"positive_class": exported_model.predictor.positive_class}
    if metrics := metadata.model.metrics:
        fields["metrics"] = metrics.model_dump(mode="json", exclude_unset=True)
    reports = {name: report.model_dump(mode="json") for name, report in metadata.reports if report}
    if "evaluation" in reports:
        reports["evaluation"]["dataset_id"] = None
    details = metadata.details.model_dump(mode="json") | {"reports": reports}
    # The stored classes ignore the fields that belong to the exporting server, such as `id`, `name` and `aliases`.
    return ModelMetadata(
        StoredSummary.model_validate(fields),
        StoredDescription.model_validate(fields),
        StoredDetails.model_validate(details),
    )


def _check_consistency(model: Model, predictor: Predictor) -> None:
    """Raise `ModelFormatError` if the described `model` contradicts the `predictor` in the same file."""
    schema = predictor.schema
    expected_values = {
        "task": "classification" if predictor.classes else "regression",
        "target": schema.target,
        "classes": list(predictor.classes) or None,
        "threshold": predictor.threshold,
        "features": schema.column_names,
        "example": schema.get_example_row(),
    }
    for name, value in expected_values.items():
        if getattr(model, name) != value:
            raise ModelFormatError(f"`about.model.{name}` does not match the model")
    for importances in (model.feature_importances, model.permutation_importances):
        if not set(importances or ()) <= set(model.features):
            raise ModelFormatError("its importances name a column that the model does not use")
    specs = {"spec": model.spec, "requested_spec": model.requested_spec or model.spec}
    if model.kind not in [parse_spec(spec, f"about.model.{name}").kind for name, spec in specs.items()]:
        raise ModelFormatError("`about.model.kind` does not match the spec")
