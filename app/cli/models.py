"""`ensemblery models`, `ensemblery export` and `ensemblery import`"""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option, Typer

from .connection import open_client
from .groups import ListingGroup
from .output import (
    format_value,
    print_fields,
    print_json,
    print_message,
    print_records,
    print_result,
    print_table,
    print_warnings,
    truncate_list,
)
from .parameters import JsonOption, LimitOption, ModelArgument, UrlOption

if TYPE_CHECKING:
    from ..client.replies import Model, ModelSummary

commands = Typer(name="models", cls=ListingGroup, help="List, show and delete models.")

NameOption = Annotated[str | None, Option("--name", help="Register the model as the next version of this name.")]
MAX_PRINTED_IMPORTANCES = 10
MAX_PRINTED_CLASSES = 10
BAR_WIDTH = 20
_METHOD_LABELS = {"oob": "out-of-bag", "cv": "cross-validation"}


@commands.command("list")
def list_models(
    name: Annotated[str | None, Option("--name", help="Filter by model name.")] = None,
    dataset_id: Annotated[str | None, Option("--dataset", help="Filter by training dataset id.")] = None,
    limit: LimitOption = 50,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """List models, newest first."""
    with open_client(url) as client:
        print_result(client.models.list(limit, name=name, dataset=dataset_id), as_json, _print_models)


@commands.command("show")
def show_model(model: ModelArgument, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Show a model's held-out metrics and feature importances."""
    with open_client(url) as client:
        print_result(client.models.get(model), as_json, print_model)


@commands.command("members")
def show_members(model: ModelArgument, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Compare an ensemble with its members, and show the score without each member."""
    with open_client(url) as client:
        print_result(client.models.members(model), as_json, _print_members)


@commands.command("delete")
def delete_model(model: ModelArgument, url: UrlOption = None) -> None:
    """Delete one model version."""
    with open_client(url) as client:
        client.models.delete(model)
    print_message(f"Deleted {model}.")


def export_model(
    model: ModelArgument,
    output_path: Annotated[
        str | None, Option("--output", "-o", help="Output file, or - for stdout. Default: MODEL.FORMAT.")
    ] = None,
    file_format: Annotated[
        Literal["ensemblery", "onnx"] | None,
        Option("--format", help="Default: onnx for a .onnx file, else ensemblery."),
    ] = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Save a model in the native format or as ONNX."""
    output_path = output_path or re.sub(r"[^\w@.-]", "-", model) + f".{file_format or 'ensemblery'}"
    if output_path == "-" and (as_json or sys.stdout.isatty()):
        raise BadParameter("'-' requires redirected stdout, and conflicts with --json.", param_hint="--output")
    with open_client(url) as client:
        client.models.export(model, sys.stdout.buffer if output_path == "-" else output_path, file_format)
    if as_json:
        print_json({"file": output_path})
    elif output_path != "-":
        print_message(f"Wrote {output_path}.")


def import_model(
    file: Annotated[str, Argument(help="Model file in the native format, or - for stdin.")],
    name: NameOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Upload an exported model to the server."""
    with open_client(url) as client:
        model = client.models.import_file(sys.stdin.buffer if file == "-" else Path(file), name)
        print_result(model, as_json, print_model)


def print_model(model: Model) -> None:
    """Print a model's metadata, metrics, top feature importances and warnings."""
    metrics = model["metrics"]
    fields = {
        "model": model["id"],
        "version": _format_version(model),
        "aliases": model["aliases"],
        "kind": model["kind"],
        "target": f"{model['target']} ({model['task']})",
        "classes": truncate_list(model["classes"] or [], MAX_PRINTED_CLASSES),
        "positive class": model["positive_class"],
        "threshold": model["threshold"],
        "calibration": model["calibration"],
        "training": f"{model['rows']:,} rows, {len(model['features']):,} features, {model['training_seconds']:.1f} s",
        "dataset": model["dataset_id"],
        "evaluation": metrics and f"{metrics['rows']:,} rows, {_METHOD_LABELS.get(metrics['method'], 'holdout')}",
        "group column": metrics and metrics.get("group"),
        "time column": metrics and metrics.get("time"),
    }
    print_fields(fields)
    if metrics:
        print()
        _print_metrics(metrics)
    if importances := model["feature_importances"]:
        print()
        top_features = sorted(importances.items(), key=lambda item: -item[1])[:MAX_PRINTED_IMPORTANCES]
        rows = [[name, value, "#" * round(BAR_WIDTH * min(max(value, 0), 1))] for name, value in top_features]
        print_table(["feature", "importance", ""], rows)
    print_warnings(model["warnings"])


def _print_metrics(metrics: dict[str, Any]) -> None:
    """Print each metric beside its baseline, with a confidence interval for the primary metric."""
    primary = metrics["headline"]
    interval = None if primary["low"] is None else f"{format_value(primary['low'])} to {format_value(primary['high'])}"
    rows = []
    for name, baseline in metrics["baseline"].items():
        is_rounding_error = name == "r2" and baseline and abs(baseline) < 1e-9
        interval_cell = interval if name == primary["metric"] else ""
        rows.append([name, metrics.get(name), 0 if is_rounding_error else baseline, interval_cell])
    print_table(["metric", "model", "baseline", "95% confidence interval"], rows)


def _format_version(model: ModelSummary) -> str | None:
    return model["name"] and f"{model['name']}@{model['version']}"


def _format_primary_score(model: ModelSummary) -> str | None:
    primary = model["metrics"] and model["metrics"]["headline"]
    return f"{primary['metric']} {format_value(primary['value'])}" if primary else None


def _print_models(models: list[ModelSummary]) -> None:
    records = [{**model, "version": _format_version(model), "score": _format_primary_score(model)} for model in models]
    print_records(records, "id", "version", "kind", "score", "aliases", "target", created="created_at")


def _print_members(report: dict[str, Any]) -> None:
    metric = report["metric"]
    rows = [
        [member["name"], member["weight"], member["metrics"].get(metric), member["score_without"]]
        for member in report["members"]
    ]
    if rows:
        ensemble_row = ["(ensemble)", None, report["ensemble"].get(metric), None]
        print_table(["member", "weight", metric, "without member"], [*rows, ensemble_row])
        print()
    print(format_value(report["verdict"]))
