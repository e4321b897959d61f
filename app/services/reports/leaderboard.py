"""The ranking of one dataset's models, with a caveat for each score that is not comparable with the leader's."""

from sqlalchemy import select
from sqlalchemy.orm import undefer

from ...db.database import Database
from ...db.rows import ModelRow
from ...ensembles.model_selection.metrics import METRICS_BY_TASK, POSITIVE_CLASS_METRICS, get_metric_sign
from ...errors import ErrorDetail, InputError, WarningDetail
from ...json_types import Json
from ...tables.names import format_count, format_list
from ..datasets import datasets

_MAX_MODELS = 1000
_BOARD_FIELDS = ("target", "task", "weight", "group", "time")  # models that agree in these share a board


def build_leaderboard(database: Database, *, dataset_id: str, target: str | None, metric: str | None) -> Json:
    """Return the dataset's boards, ranked by `metric` or the task's default. `target` selects the models."""
    metric_names = [name for names in METRICS_BY_TASK.values() for name in names]
    if metric is not None and metric not in metric_names:
        message = f"`metric` must be one of {format_list(metric_names, 20)}."
        raise InputError(ErrorDetail(message, field="metric", value=metric))
    models = _load_entries(database, dataset_id)
    warnings = []
    if len(models) > _MAX_MODELS:
        warnings.append(WarningDetail("too_many_models", f"Only the newest {_MAX_MODELS:,} models are compared."))
    key_fields = (*_BOARD_FIELDS, "positive_class") if metric in POSITIVE_CLASS_METRICS else _BOARD_FIELDS
    models_by_key: dict[tuple[object, ...], list[Json]] = {}
    for model in models[:_MAX_MODELS]:
        if target in (None, model["target"]):
            models_by_key.setdefault(tuple(model[field] for field in key_fields), []).append(model)
    boards = [_build_board(group, metric) for group in sorted(models_by_key.values(), key=len, reverse=True)]

    differing_fields = [field for field in key_fields if len({board[field] for board in boards}) > 1]
    if differing_fields:
        message = f"Scores on different boards cannot be compared, as they differ in {format_list(differing_fields)}."
        warnings.append(WarningDetail("different_questions", message))
    if not all(_share_positive_class(board["models"]) for board in boards):
        message = (
            f"Models on one board differ in `positive_class`, so their {format_list(POSITIVE_CLASS_METRICS)} cannot be "
            "compared. The board's `metric` does not depend on it."
        )
        warnings.append(WarningDetail("different_positive_classes", message))
    caveat_count = sum(not model["comparable"] for board in boards for model in board["models"])
    if caveat_count:
        message = f"{format_count(caveat_count, 'model')} cannot be compared with the leader. See each `caveat`."
        warnings.append(WarningDetail("not_comparable", message))
    is_comparable = not differing_fields and not caveat_count
    return {"dataset_id": dataset_id, "comparable": is_comparable, "boards": boards, "warnings": warnings}


def _load_entries(database: Database, dataset_id: str) -> list[Json]:
    """Return up to `_MAX_MODELS + 1` unranked entries, newest first. They outlive a deleted dataset."""
    query = select(ModelRow).options(undefer(ModelRow.description)).where(ModelRow.dataset_id == dataset_id)
    query = query.order_by(ModelRow.created_at.desc(), ModelRow.id).limit(_MAX_MODELS + 1)
    with database.begin_read() as session:
        entries = list(map(_make_entry, session.scalars(query))) if datasets.ID_PATTERN.fullmatch(dataset_id) else []
        if not entries:
            datasets.get_dataset_row(session, dataset_id)  # raises `NotFoundError` for an unknown id
    return entries


def _make_entry(row: ModelRow) -> Json:
    return {
        "model_id": row.id,
        **{field: getattr(row, field) for field in ("name", "version", "parent_id", "created_at")},
        **row.description.model_dump(include={"weight", "training_seconds", "scored_rows_checksum", "positive_class"}),
        **row.description.evaluation.model_dump(include={"group", "time"}),
        **row.summary.to_json(),
    }


def _build_board(models: list[Json], metric: str | None) -> Json:
    """Rank models that agree in `_BOARD_FIELDS` by `metric`, or by the default if it does not apply to their task."""
    default_metric = _choose_default_metric(models)
    metric = metric if metric in METRICS_BY_TASK[models[0]["task"]] else default_metric
    sign = get_metric_sign(metric)
    ranked_models = [model | {"score": (model["metrics"] or {}).get(metric)} for model in models]
    ranked_models.sort(key=lambda model: (model["score"] is None, -sign * (model["score"] or 0)))
    ranks_by_score: dict[float | None, int | None] = {None: None}
    for rank, model in enumerate(ranked_models, 1):
        caveat = _find_caveat(model, ranked_models[0])
        model["rank"] = ranks_by_score.setdefault(model["score"], rank)
        model |= {"headline": _get_headline(model, default_metric), "comparable": not caveat, "caveat": caveat}
    board = {field: models[0][field] for field in _BOARD_FIELDS}
    board["positive_class"] = models[0]["positive_class"] if _share_positive_class(models) else None
    return board | {"metric": metric, "higher_is_better": sign > 0, "models": ranked_models}


def _share_positive_class(models: list[Json]) -> bool:
    return len({model["positive_class"] for model in models}) == 1


def _choose_default_metric(models: list[Json]) -> str:
    """Return R² or ROC AUC, or log loss if every evaluated classifier was scored on rows of one class."""
    if models[0]["task"] == "regression":
        return "r2"
    auc_values = {model["metrics"].get("roc_auc") for model in models if model["metrics"]}
    return "log_loss" if auc_values == {None} else "roc_auc"


def _get_headline(model: Json, metric: str) -> Json | None:
    """Return the model's estimate of `metric`. Only its stored headline has a confidence interval."""
    if not (metrics := model["metrics"]):
        return None
    headline: Json = metrics["headline"]
    if headline["metric"] == metric:
        return headline
    return {"metric": metric, "value": metrics.get(metric), "low": None, "high": None}


def _find_caveat(model: Json, leader: Json) -> str | None:
    """Return why the score of `model` cannot be compared with the leader's, or None if it can."""
    if model["score"] is None:
        return "The metric is undefined on its held-out rows." if model["metrics"] else "It was not evaluated."
    both_metrics = model["metrics"], leader["metrics"]
    method, leader_method = (f"by {metrics['method']} on {metrics['rows']:,} rows" for metrics in both_metrics)
    if method != leader_method:
        return f"It was scored {method}, and the leader {leader_method}. Train both with the same `evaluation`."
    if model["scored_rows_checksum"] != leader["scored_rows_checksum"]:
        return "Its held-out rows differ from the leader's. Train both with the same `evaluation` and `seed`."
    row_count, leader_row_count = (metrics.get("trained_rows") for metrics in both_metrics)
    if row_count != leader_row_count:
        return f"Its score comes from a fit on {row_count:,} rows, and the leader's from one on {leader_row_count:,}."
    return None
