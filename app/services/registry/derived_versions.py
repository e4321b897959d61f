"""Model versions derived without retraining: with another decision threshold, or with calibrated probabilities."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from ...analysis.evaluation import adjustments, confidence_intervals
from ...analysis.evaluation.conformal import ConformalPredictor
from ...analysis.evaluation.curves import ThresholdMetric
from ...analysis.evaluation.held_out import HeldOutPredictions
from ...analysis.evaluation.unpredicted_classes import CLASS_NEVER_PREDICTED, make_unpredicted_class_warnings
from ...db import blobs
from ...db.model_metadata import ModelMetadata
from ...ensembles.solvers.recalibration import IsotonicCalibrator, SigmoidCalibrator
from ...errors import ConflictError
from ...inference.predictor import Predictor
from ...json_types import Json
from . import models, refs
from .artifacts import StoredModel, load_stored_model, store_artifacts
from .process_state import ProcessState


class _VersionRequest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: refs.ModelName | None = Field(None, description="The new model's name. Default: the parent's name.")


class ThresholdRequest(_VersionRequest):
    threshold: float | None = Field(None, ge=0, le=1, description="Minimum probability to predict `positive_class`.")
    maximize: ThresholdMetric | None = Field(None, description="Tune the threshold for this metric on held-out rows.")

    @model_validator(mode="after")
    def _check_exactly_one_option(self) -> Self:
        if (self.threshold is None) == (self.maximize is None):
            raise ValueError("set either `threshold` or `maximize`, but not both")
        return self


class CalibrateRequest(_VersionRequest):
    method: Literal["sigmoid", "isotonic"] = Field(
        "sigmoid", description="`isotonic` fits any monotonic curve, and needs about 1,000 rows."
    )


def create_threshold_version(state: ProcessState, model_id: str, request: ThresholdRequest) -> Json:
    """Publish a copy of a binary classifier with a given or tuned decision threshold."""
    parent = load_stored_model(state.database, model_id)
    predictor = state.get_predictor(model_id)
    if len(predictor.classes) != 2:
        actual = f"has {len(predictor.classes)}" if predictor.classes else "is a regression model"
        raise ConflictError(f"A threshold requires a model of two classes, and this one {actual}.")
    held_out = parent.artifacts.held_out if parent.artifacts else None
    out_of_bag = parent.artifacts.out_of_bag if parent.artifacts else None
    if request.maximize is not None:
        threshold, held_out = adjustments.tune_threshold(_require_enough_held_out(parent), request.maximize)
    else:
        assert request.threshold is not None
        threshold = request.threshold
        held_out = None if held_out is None else adjustments.apply_threshold(held_out, threshold)
    out_of_bag = None if out_of_bag is None else adjustments.apply_threshold(out_of_bag, threshold)
    return _publish_version(state, parent, request, replace(predictor, threshold=threshold), held_out, out_of_bag)


def create_calibrated_version(state: ProcessState, model_id: str, request: CalibrateRequest) -> Json:
    """Publish a copy of a classifier whose probabilities are calibrated on its held-out predictions."""
    parent = load_stored_model(state.database, model_id)
    predictor = state.get_predictor(model_id)
    if not predictor.classes:
        raise ConflictError("This is a regression model, so it has no probabilities to calibrate.")
    method = SigmoidCalibrator if request.method == "sigmoid" else IsotonicCalibrator
    calibrator, held_out = adjustments.calibrate_model(predictor.model, _require_enough_held_out(parent), method)
    threshold = predictor.threshold
    if threshold is not None:  # calibrating the threshold too keeps the predicted labels
        threshold = adjustments.calibrate_threshold(calibrator, threshold, predictor.positive_index)
    artifacts, _ = parent.require_held_out()
    if (out_of_bag := artifacts.out_of_bag) is not None:
        out_of_bag = replace(out_of_bag, predictions=calibrator.apply_calibration(out_of_bag.predictions))
    calibrated = replace(predictor, model=calibrator, threshold=threshold)
    return _publish_version(state, parent, request, calibrated, held_out, out_of_bag)


def _require_enough_held_out(model: StoredModel) -> HeldOutPredictions:
    _, held_out = model.require_held_out()
    if held_out.group_indices.max() + 1 < adjustments.MIN_GROUP_COUNT or np.ptp(held_out.labels) == 0:
        minimum = f"{adjustments.MIN_GROUP_COUNT} held-out rows (or groups), of at least two classes"
        raise ConflictError(f"This requires {minimum}, and the model was evaluated on fewer.")
    return held_out


def _publish_version(
    state: ProcessState,
    parent: StoredModel,
    request: _VersionRequest,
    predictor: Predictor,
    held_out: HeldOutPredictions | None,
    out_of_bag: HeldOutPredictions | None,
) -> Json:
    """Publish `predictor` as a child of `parent`, with metrics recomputed from its `held_out` and `out_of_bag` rows."""
    metrics, oob_score = parent.summary.metrics, parent.summary.oob_score
    if parent.artifacts is None:
        # An imported model's metrics and conformal scores depend on the old threshold, and cannot be recomputed.
        predictor.conformal = metrics = oob_score = None
    elif held_out is not None and metrics is not None:
        predictor.conformal = ConformalPredictor.from_held_out(held_out)
        metrics = metrics | confidence_intervals.summarize_scores(held_out, parent.artifacts.baseline_prediction)
        if parent.evaluation_method == "oob":
            out_of_bag = held_out
    if out_of_bag is not None and oob_score is not None:
        oob_score = out_of_bag.scorer.compute_metric("accuracy")
    summary = parent.summary.model_copy(update={"metrics": metrics, "oob_score": oob_score})

    file = predictor.to_bytes(state.thread_count)
    warnings = [warning for warning in parent.description.warnings if warning.code != CLASS_NEVER_PREDICTED]
    warnings += make_unpredicted_class_warnings(held_out, predictor.class_names)
    changes: Json = {"threshold": predictor.threshold, "size_bytes": len(file), "warnings": warnings}
    if isinstance(request, CalibrateRequest):
        changes["calibration"] = request.method
    description = parent.description.model_copy(update=changes)

    artifacts = parent.artifacts and replace(parent.artifacts, held_out=held_out, out_of_bag=out_of_bag)
    staged = models.StagedModel(
        name=request.name or parent.row.name,
        dataset_id=parent.row.dataset_id,
        file_blob=blobs.write_blob(state.database, [file]),
        artifacts_blob=None if artifacts is None else store_artifacts(state.database, artifacts, state.thread_count),
        metadata=ModelMetadata(summary, description, parent.details.drop_imported_reports()),
        parent_id=parent.row.id,
    )
    return models.publish_model(state.database, staged=staged)
