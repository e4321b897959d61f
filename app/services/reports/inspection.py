"""A stored model's trees and out-of-bag predictions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import orjson

from ...db.pagination import Pagination
from ...ensembles.core.model import Model
from ...ensembles.solvers.recalibration import ProbabilityCalibrator
from ...errors import ConflictError, NotFoundError
from ..registry.artifacts import load_stored_model
from ..registry.process_state import ProcessState

if TYPE_CHECKING:
    from ...ensembles.models.tree_ensemble import TreeEnsembleModel

_MAX_LISTED_MEMBERS = 20


@dataclass(frozen=True)
class _MemberContext:
    """A member's path in its model, and the names of its inputs."""

    path: tuple[str, ...]
    feature_names: tuple[str, ...]
    category_names: tuple[tuple[str, ...], ...]
    class_names: tuple[str, ...]

    def enter_member(self, parent: Model, name: str) -> Self:
        """Return the context of the member `name` of `parent`, which has this context."""
        from ...ensembles.models.stack import StackingModel

        if isinstance(parent, ProbabilityCalibrator):
            return self.enter_member(parent.base_model, name)
        features, categories = self.feature_names, self.category_names
        if isinstance(parent, StackingModel) and name == "final_estimator":
            features, categories = parent.get_final_input_names(features, categories, self.class_names)
        return replace(self, path=(*self.path, name), feature_names=features, category_names=categories)


def get_oob_predictions(state: ProcessState, model_id: str, pagination: Pagination) -> bytes:
    """Return one page of the model's out-of-bag predictions as JSON."""
    model = load_stored_model(state.database, model_id)
    if model.artifacts is None or model.artifacts.out_of_bag is None:
        raise ConflictError("Only a forest or bagging that samples rows has out-of-bag predictions.")
    out_of_bag = model.artifacts.out_of_bag
    classes = model.description.classes
    page = slice(pagination.offset, pagination.offset + pagination.limit)
    targets = out_of_bag.target[page].tolist()
    predictions = out_of_bag.predictions[page]
    predictor = state.get_predictor(model_id)
    response = {
        "model_id": model_id,
        "total": len(out_of_bag),
        "rows": model.artifacts.dataset_row_indices[out_of_bag.row_indices[page]].tolist(),
        "targets": [classes[int(class_index)] for class_index in targets] if classes else targets,
        **predictor.format_predictions(predictions, predictor.select_class_indices(predictions)),
    }
    return orjson.dumps(response)


def get_tree(state: ProcessState, model_id: str, index: int, path: tuple[str, ...], max_depth: int | None) -> bytes:
    """Return as JSON the tree at `index`, counted depth first through the member at `path`."""
    predictor = state.get_predictor(model_id)
    model, schema = predictor.model, predictor.schema
    context = _MemberContext((), tuple(schema.feature_names), tuple(schema.category_names), predictor.class_names)
    for name in path:
        context = context.enter_member(model, name)
        model = get_member(name, model.get_submodels())

    ensembles = list(_find_tree_ensembles(model, context))
    tree_count = sum(ensemble.tree_count for ensemble, _ in ensembles)
    local_index = index
    for ensemble, context in ensembles:
        if local_index < ensemble.tree_count:
            names = context.feature_names, context.category_names, context.class_names
            tree = ensemble.describe_tree(local_index, *names, max_depth)
            header = {"model_id": model_id, "index": index, "n_trees": tree_count, "member": context.path}
            return orjson.dumps({**header, "tree": tree})
        local_index -= ensemble.tree_count
    raise NotFoundError(f"There is no tree {index}. There are {tree_count:,} trees, indexed from 0.")


def get_member[Member](name: str, members: Mapping[str, Member]) -> Member:
    """Return `members[name]`, or raise `NotFoundError` with the valid names."""
    if name not in members:
        valid_names = ", ".join(map(repr, list(members)[:_MAX_LISTED_MEMBERS])) or "none"
        raise NotFoundError(f"There is no member {name[:100]!r}. The members at this path are: {valid_names}.")
    return members[name]


def _find_tree_ensembles(model: Model, context: _MemberContext) -> Iterator[tuple[TreeEnsembleModel, _MemberContext]]:
    # Imported here because it loads Numba, which would delay the API's startup.
    from ...ensembles.models.tree_ensemble import TreeEnsembleModel

    while isinstance(model, ProbabilityCalibrator):
        model = model.base_model
    if isinstance(model, TreeEnsembleModel):
        yield model, context
        return
    for name, submodel in model.get_submodels().items():
        yield from _find_tree_ensembles(submodel, context.enter_member(model, name))
