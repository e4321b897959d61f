"""Identifies a request's operation and its required key scope before the request is routed."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from fastapi.routing import RouteContext, iter_route_contexts
from starlette.routing import BaseRoute
from starlette.types import Scope

# The key scope that each operation id requires. An unlisted operation requires `admin`.
_OPERATIONS_BY_SCOPE = {
    None: (
        *("check_live", "check_ready", "check_server_live", "check_server_ready", "console_page", "console_file"),
        *("openapi", "custom_swagger_ui_html", "static-offline-docs"),  # named by FastAPI and fastapi-offline
    ),
    # A separate scope, so that Prometheus does not need a key that can delete.
    "metrics": ("get_metrics",),
    # A web page may embed such a key, so none of these exposes a training row. The first path parameter is the ref.
    "predict": (
        *("predict", "predict_proba", "get_input_schema", "invoke_mlflow", "infer", "infer_version"),
        *("get_server_metadata", "get_model_metadata", "get_version_metadata"),
        *("check_model_ready", "check_version_ready"),
    ),
    "train": (
        *("upload_dataset", "list_datasets", "get_dataset", "get_dataset_rows", "download_dataset", "reread_dataset"),
        *("delete_dataset", "get_leaderboard"),
        *("submit_job", "list_jobs", "get_job", "follow_job", "cancel_job", "delete_job", "list_workers"),
        *("submit_batch", "list_batches", "get_batch", "follow_batch", "download_batch_result"),
        *("cancel_batch", "delete_batch"),
        *("list_models", "get_model", "get_model_details", "get_oob_predictions", "get_tree", "delete_model"),
        *("get_evaluation", "evaluate_model", "get_members", "get_importances", "get_partial_dependence", "get_drift"),
        *("choose_threshold", "calibrate_model", "export_model", "import_model"),
        *("set_alias", "get_alias", "list_aliases", "roll_back_alias", "delete_alias"),
    ),
}
REQUIRED_SCOPES = {
    operation_id: scope for scope, operation_ids in _OPERATIONS_BY_SCOPE.items() for operation_id in operation_ids
}


class MatchedOperation(NamedTuple):
    operation_id: str
    required_scope: str | None  # None if no key is required
    ref: str | None  # the first path parameter


UNKNOWN_OPERATION = MatchedOperation("unknown", "admin", None)


def get_operation_id(route: RouteContext) -> str:
    """Return the route's published id: its explicit `operation_id`, or else its function name."""
    return str(getattr(route, "operation_id", None) or route.name)


def get_route_path(scope: Scope) -> str:
    """Return the request path without the proxy's path prefix."""
    path: str = scope["path"]
    return path.removeprefix(scope.get("root_path", ""))


def make_operation_matcher(routes: Sequence[BaseRoute]) -> Callable[[str, str], MatchedOperation]:
    """Return a cached function of (method, path) that tries the patterns of `routes` in the router's order."""
    patterns = [(route.methods, route.path_regex, get_operation_id(route)) for route in iter_route_contexts(routes)]

    @lru_cache(maxsize=512)
    def match_operation(method: str, path: str) -> MatchedOperation:
        for methods, pattern, operation_id in patterns:
            if (methods is None or method in methods) and (match := pattern.match(path)):
                ref = next(iter(match.groups()), None)
                return MatchedOperation(operation_id, REQUIRED_SCOPES.get(operation_id, "admin"), ref)
        return match_operation("GET", path) if method == "HEAD" else UNKNOWN_OPERATION

    return match_operation
