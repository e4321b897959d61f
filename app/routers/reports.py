"""Routes for model evaluation and interpretation."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Body, Query, Response

from ..analysis.evaluation.confidence_intervals import Metric
from ..json_types import Json
from ..middleware.dependencies import CurrentRuntime, DatasetIdPath, ModelRefPath, make_example
from ..middleware.request_bodies import JsonRoute
from ..schemas.common import describe_problems
from ..schemas.reports import EvaluationReport, Importances, Leaderboard, MembersReport, PartialDependence
from ..services.reports import dataset_evaluation, leaderboard, partial_dependence, reports
from ..services.runtime.runtime import Runtime

router = APIRouter(prefix="/v1", tags=["reports"], route_class=JsonRoute, responses=describe_problems(404))

_EVALUATE_EXAMPLE = make_example({"dataset_id": "iris", "include_training_rows": True})


@router.get("/models/{ref}/evaluation", response_model=EvaluationReport, responses=describe_problems(409))
async def get_evaluation(
    runtime: CurrentRuntime,
    ref: ModelRefPath,
    label: Annotated[str | None, Query(description="The class whose one-vs-rest curves to return.")] = None,
) -> Response:
    """Get the held-out evaluation: confusion matrix, curves and threshold metrics, or residuals."""
    model_id = await runtime.model_resolver.resolve_ref(ref)
    return await _render_report(runtime, reports.build_held_out_report, model_id, label)


@router.post("/models/{ref}/evaluate", response_model=EvaluationReport)
async def evaluate_model(
    runtime: CurrentRuntime,
    ref: ModelRefPath,
    body: Annotated[dataset_evaluation.EvaluateRequest, Body(openapi_examples=_EVALUATE_EXAMPLE)],
) -> Response:
    """Evaluate a model on a dataset, excluding its training rows unless `include_training_rows` is set."""
    model_id = await runtime.model_resolver.resolve_ref(ref)
    await runtime.ensure_sample_dataset(body.dataset_id)
    return await _render_report(runtime, dataset_evaluation.evaluate_on_dataset, model_id, body)


@router.get("/models/{ref}/members", response_model=MembersReport, responses=describe_problems(409))
async def get_members(
    runtime: CurrentRuntime,
    ref: ModelRefPath,
    member: Annotated[
        list[str], Query(default_factory=list, description="Report on this member. Repeat it for nested members.")
    ],
    metric: Annotated[Metric | None, Query(description="The comparison metric. Default: ROC AUC or R².")] = None,
) -> Response:
    """Compare an ensemble with its members: metrics, error correlation, gain and score by ensemble size."""
    model_id = await runtime.model_resolver.resolve_ref(ref)
    return await _render_report(runtime, reports.build_member_report, model_id, tuple(member), metric)


@router.get("/models/{ref}/importances", response_model=Importances, responses=describe_problems(409))
async def get_importances(runtime: CurrentRuntime, ref: ModelRefPath) -> Json:
    """Get each column's held-out permutation importance and impurity importance."""
    return await runtime.call_service(reports.build_importance_report, ref=ref)


@router.get("/models/{ref}/partial_dependence", response_model=PartialDependence)
async def get_partial_dependence(
    runtime: CurrentRuntime,
    ref: ModelRefPath,
    column: Annotated[str, Query(description="The column to vary.", openapi_examples=make_example("petal_width"))],
    points: Annotated[
        int, Query(ge=2, le=partial_dependence.MAX_GRID_POINTS, description="The maximum number of grid points.")
    ] = 20,
) -> Response:
    """Get the partial dependence of the mean prediction on one column."""
    model_id = await runtime.model_resolver.resolve_ref(ref)
    return await _render_report(runtime, partial_dependence.compute_partial_dependence, model_id, column, points)


@router.get("/datasets/{dataset_id}/leaderboard", response_model=Leaderboard)
async def get_leaderboard(
    runtime: CurrentRuntime,
    dataset_id: DatasetIdPath,
    target: Annotated[str | None, Query(description="Include only models with this target column.")] = None,
    metric: Annotated[
        str | None, Query(max_length=100, description="The key of `metrics` to rank by. Default: ROC AUC or R².")
    ] = None,
) -> Json:
    """Rank a dataset's models, and report which scores are comparable."""
    await runtime.ensure_sample_dataset(dataset_id)
    return await runtime.call_service(
        leaderboard.build_leaderboard, dataset_id=dataset_id, target=target, metric=metric
    )


async def _render_report(runtime: Runtime, build_report: Callable[..., Json], *arguments: object) -> Response:
    """Call `build_report` with `arguments` in the process pool, and return its result as a JSON response."""
    content = await runtime.process_pool.run_task(reports.render_report_json, build_report, *arguments)
    return Response(content, media_type="application/json")
