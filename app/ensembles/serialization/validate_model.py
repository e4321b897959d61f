"""Validation of an untrusted model: it must be one that training could produce, so that prediction is safe."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ...arrays import IntArray
from ..core.assertions import (
    ModelSignature,
    SubmodelIterator,
    check_array,
    check_biases,
    check_field_types,
    check_fields,
    check_indices,
    check_range,
    check_sorted,
)
from ..core.model import Model
from ..core.serializable import ModelFormatError, Serializable, check_condition
from ..models.calibrators import SoftmaxCalibrator
from ..models.stack import StackingModel
from ..models.tree_voting import TreeVotingModel, can_pack_trees
from ..models.voting import ConstantModel, VotingModel
from ..preprocessing.encoding import EncodedModel
from ..solvers.recalibration import IsotonicCalibrator, SigmoidCalibrator
from ..trees.binning import Binning
from .validate_encoded import check_feature_encoder  # this import also registers the validators of all base models

_MAX_MODEL_DEPTH = 50
_MAX_EXPANSION_RATIO = 16  # shared references must not let a small file demand unbounded prediction time
_BYTES_PER_OBJECT = 1000  # the nominal size of an object, apart from its arrays
_DEPTH_MESSAGE = f"it is nested too deeply: the limit is {_MAX_MODEL_DEPTH} levels"


class _ObjectSize(NamedTuple):
    shallow_bytes: int
    expanded_bytes: int  # including nested objects, once for each reference


def check_model(model: Any, category_counts: IntArray, class_count: int) -> None:
    """Raise `ModelFormatError` unless `model` is valid for these features and classes (0 for regression)."""
    sizes: dict[int, _ObjectSize] = {}
    expanded_bytes = _compute_expanded_size(model, sizes, depth=0)
    check_condition(
        expanded_bytes <= _MAX_EXPANSION_RATIO * sum(size.shallow_bytes for size in sizes.values()),
        f"its shared references expand it to more than {_MAX_EXPANSION_RATIO} times its stored size",
    )
    _check_recursively("model", model, ModelSignature(category_counts, class_count, set()), parent=None)


def _compute_expanded_size(value: Any, sizes: dict[int, _ObjectSize], depth: int) -> int:
    """Compute the bytes of `value` as if no object were shared, recording each object in `sizes` by its id."""
    check_condition(depth <= 2 * _MAX_MODEL_DEPTH, _DEPTH_MESSAGE)
    if id(value) in sizes:  # a binning is applied only once, however many models share it
        return 0 if isinstance(value, Binning) else sizes[id(value)].expanded_bytes
    object_bytes = _BYTES_PER_OBJECT if isinstance(value, Serializable) else 0
    shallow_bytes = value.nbytes if isinstance(value, np.ndarray) else object_bytes
    nested_bytes = sum(_compute_expanded_size(child, sizes, depth + 1) for child in _get_children(value))
    sizes[id(value)] = _ObjectSize(shallow_bytes, shallow_bytes + nested_bytes)
    return shallow_bytes + nested_bytes


def _get_children(value: Any) -> Iterable[Any]:
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, tuple) else ()


def _check_recursively(path: str, model: Any, signature: ModelSignature, parent: Model | None) -> None:
    """Validate `model` and its submodels. Error messages start with `path`, the chain of member names."""
    try:
        check_condition(isinstance(model, Model), f"a model was expected, not a {type(model).__name__}")
        check_condition(path.count(" > ") < _MAX_MODEL_DEPTH, _DEPTH_MESSAGE)
        check_field_types(model)
        if isinstance(model, EncodedModel):
            check_feature_encoder(model.encoder, signature)
        if model.returns_raw_scores and signature.class_count:
            check_condition(isinstance(parent, SoftmaxCalibrator), "its decision scores are not calibrated")
        submodels = list(check_fields(model, signature) or ())
    except ModelFormatError as error:
        raise ModelFormatError(f"in {path[-200:]}, {error}") from None
    for name, submodel, submodel_signature in submodels:
        _check_recursively(f"{path} > {name[:40].replace('>', '')}", submodel, submodel_signature, model)
    if isinstance(model, TreeVotingModel):  # this check reads the members, so they are validated first
        message = f"in {path[-200:]}, `members` must be single trees with a shared binning"
        check_condition(can_pack_trees(model.members), message)


@check_fields.register
def _check_constant(model: ConstantModel, signature: ModelSignature) -> None:
    check_array(model.prediction, "answer", signature.output_count)
    is_distribution = (model.prediction >= 0).all() and np.isclose(model.prediction.sum(), 1)
    check_condition(is_distribution or not signature.class_count, "`answer` is not a probability distribution")


@check_fields.register
def _check_voting(model: VotingModel, signature: ModelSignature) -> SubmodelIterator:
    check_array(model.weights, "weights", len(model.members), low=0, high=1e100)
    check_condition(model.weights.sum() > 0, "`weights` has no positive value")
    has_unique_names = len(model.member_names) == len(set(model.member_names)) == len(model.members)
    check_condition(has_unique_names or not model.member_names, "`names` must be empty or name each member uniquely")
    _check_member_names(model.member_names)
    task_rules = ("soft", "hard") if signature.class_count else ("soft", "median")
    allowed_rules = ("hard",) if isinstance(model, TreeVotingModel) else task_rules
    check_condition(model.voting in allowed_rules, f"`rule` must be one of {allowed_rules}, not {model.voting!r}")
    return ((name, member, signature) for name, member in model.get_submodels().items())


@check_fields.register
def _check_stacking(model: StackingModel, signature: ModelSignature) -> SubmodelIterator:
    check_condition(model.members, "`members` is empty")
    _check_member_names(model.members)
    check_condition(signature.class_count or not model.uses_log_odds, "`log_odds` must be false for regression")
    check_indices(model.passthrough_columns, "passthrough", signature.feature_count)
    yield from ((name, member, signature) for name, member in model.members.items())
    category_counts = model.get_final_category_counts(signature.category_counts, signature.output_count)
    yield "final", model.final_model, ModelSignature(category_counts, signature.class_count, set())


def _check_member_names(names: Iterable[str]) -> None:
    are_encodable = all(name.encode(errors="ignore").decode() == name for name in names)
    check_condition(are_encodable, "a member name is not valid Unicode")


@check_fields.register
def _check_calibrator(model: SoftmaxCalibrator | SigmoidCalibrator, signature: ModelSignature) -> SubmodelIterator:
    check_condition(signature.class_count, "a regression model cannot be calibrated")
    check_range(model.scale, "scale", 0)
    check_biases(model.bias, "bias", signature.class_count)
    if isinstance(model, SigmoidCalibrator):
        check_range(model.epsilon, "doubt", 0, 1)
    yield "scorer", model.base_model, signature


@check_fields.register
def _check_isotonic(model: IsotonicCalibrator, signature: ModelSignature) -> SubmodelIterator:
    curve_count = 1 if signature.class_count == 2 else signature.class_count
    has_all_curves = 0 < curve_count == len(model.x_thresholds) == len(model.y_thresholds)
    check_condition(has_all_curves, f"`inputs` and `outputs` do not match {signature.class_count} classes")
    for x_thresholds, y_thresholds in zip(model.x_thresholds, model.y_thresholds, strict=True):
        check_array(x_thresholds, "inputs", None, low=0, high=1 + 1e-9)
        check_array(y_thresholds, "outputs", len(x_thresholds), low=0, high=1)
        check_condition(len(x_thresholds) > 1, "`inputs` needs at least 2 points")
        check_sorted(x_thresholds, "inputs")
    yield "scorer", model.base_model, signature
