"""`ensemblery train` and `ensemblery jobs`"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option, Typer

from .connection import open_client
from .groups import ListingGroup
from .models import NameOption, print_model
from .output import format_local_time, print_fields, print_message, print_records, print_result, print_warnings
from .parameters import (
    JsonOption,
    LimitOption,
    ReadOption,
    StatusOption,
    UrlOption,
    make_unique_dict,
    parse_assignments,
    parse_read_options,
    resolve_data_argument,
)

if TYPE_CHECKING:
    from ..client import Client
    from ..client.replies import Job, State

commands = Typer(name="jobs", cls=ListingGroup, help="List, show, wait for and cancel training jobs.")

JobArgument = Annotated[str, Argument(help="Job id, or latest.")]
DEFAULT_KIND = "gradient_boosting"


def train_model(
    data: Annotated[str, Argument(help="Table file in any supported format, - for stdin, or a dataset id.")],
    target: Annotated[str, Option("--target", "-t", help="Column to predict.")],
    spec: Annotated[
        str | None, Option("--spec", "--kind", help="Kind such as random_forest or auto, JSON spec, or JSON file.")
    ] = None,
    spec_fields: Annotated[
        list[str] | None, Option("--set", metavar="FIELD=VALUE", help="Spec field, such as max_depth=6. Repeatable.")
    ] = None,
    name: NameOption = None,
    task: Annotated[
        Literal["classification", "regression"] | None,
        Option("--task", metavar="TASK", help="classification or regression. Default: inferred from the target."),
    ] = None,
    positive_class: Annotated[
        str | None,
        Option("--positive-class", metavar="LABEL", help="Class for precision, recall, thresholds and explanations."),
    ] = None,
    excluded_columns: Annotated[
        list[str] | None, Option("--exclude", help="Column to exclude from the features. Repeatable.")
    ] = None,
    weight_column: Annotated[str | None, Option("--weight", help="Column of sample weights.")] = None,
    evaluation_method: Annotated[
        Literal["auto", "oob", "cv", "holdout", "none"],
        Option("--evaluation", metavar="METHOD", help="Evaluation method: auto, oob, cv, holdout or none."),
    ] = "auto",
    group_column: Annotated[str | None, Option("--group", help="Column of groups that no split may divide.")] = None,
    time_column: Annotated[str | None, Option("--time", help="Time column, for evaluation on later rows.")] = None,
    seed: Annotated[int, Option("--seed", help="Random seed. Equal data, spec and seed give an equal model.")] = 0,
    read_options: ReadOption = None,
    wait: Annotated[bool, Option("--wait/--no-wait", help="Wait for the model, or only print the job.")] = True,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Upload a table, train a model on it, and print the model's metrics."""
    with open_client(url) as client:
        job = client.jobs.submit(
            resolve_data_argument(data),
            target,
            _parse_spec(spec, spec_fields),
            reading=parse_read_options(read_options),
            name=name,
            task=task,
            positive_class=positive_class,
            exclude=excluded_columns,
            weight=weight_column,
            evaluation={"method": evaluation_method, "group": group_column, "time": time_column},
            seed=seed,
        )
        if wait:
            _wait_and_print_model(client, job, as_json)
        else:
            print_result(job, as_json, _print_job)


@commands.command("list")
def list_jobs(
    status: StatusOption = None, limit: LimitOption = 50, url: UrlOption = None, as_json: JsonOption = False
) -> None:
    """List training jobs, newest first."""
    with open_client(url) as client:
        print_result(client.jobs.list(limit, status=status), as_json, _print_jobs)


@commands.command("show")
def show_job(job: JobArgument, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Show the current state of a job."""
    with open_client(url) as client:
        print_result(client.jobs.get(job), as_json, _print_job)


@commands.command("wait")
def wait_for_job(job: JobArgument, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Wait for a job to finish, and print its model."""
    with open_client(url) as client:
        _wait_and_print_model(client, client.jobs.get(job), as_json)


@commands.command("cancel")
def cancel_job(job: JobArgument, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Cancel a queued or running job."""
    with open_client(url) as client:
        print_result(client.jobs.cancel(job), as_json, _print_job)


@commands.command("delete")
def delete_job(job: JobArgument, url: UrlOption = None) -> None:
    """Delete a finished job. Its model is kept."""
    with open_client(url) as client:
        client.jobs.delete(job)
    print_message(f"Deleted {job}.")


@contextmanager
def print_cancel_hint_on_interrupt(state: State, command_group: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print_message(f"The job continues on the server. To cancel it: ensemblery {command_group} cancel {state['id']}")
        raise


def format_status(state: State) -> str:
    return f"running {state['progress']:.0%}" if state["status"] == "running" else state["status"]


def _wait_and_print_model(client: Client, job: Job, as_json: bool) -> None:
    with print_cancel_hint_on_interrupt(job, "jobs"):
        job = client.jobs.wait(job)
    print_result(client.models.get(str(job["model_id"])), as_json, print_model)


def _parse_spec(argument: str | None, assignments: list[str] | None) -> dict[str, Any]:
    """Return the spec of `--spec` (a kind, JSON or a file path), with the `--set` assignments applied."""
    spec: Any = {"kind": argument or DEFAULT_KIND}
    if argument and not argument.isidentifier():
        try:
            document = argument if argument.lstrip().startswith("{") else Path(argument).read_bytes()
            spec = json.loads(document, object_pairs_hook=partial(make_unique_dict, option_name="--spec"))
        except ValueError as error:
            raise BadParameter(f"Invalid JSON: {error}", param_hint="--spec") from None
    if not isinstance(spec, dict):
        raise BadParameter('Expected a JSON object, such as {"kind": "random_forest"}.', param_hint="--spec")
    overrides = make_unique_dict(parse_assignments(assignments, "--set"), "--set")
    return spec | {field: _parse_json_or_text(text) for field, text in overrides.items()}


def _parse_json_or_text(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text


def _print_jobs(jobs: list[Job]) -> None:
    records = [{**job, "status": format_status(job), "kind": job["spec"]["kind"]} for job in jobs]
    print_records(records, "id", "status", model="model_id", kind="kind", target="target", created="created_at")


def _print_job(job: Job) -> None:
    fields = {
        "job": job["id"],
        "status": format_status(job),
        "error": job["error"],
        "model": job["model_id"],
        "name": job["name"],
        "dataset": job["dataset_id"],
        "target": f"{job['target']} ({job['task']})",
        "positive class": job["positive_class"],
        "spec": {field: value for field, value in job["spec"].items() if value is not None},
        "created": format_local_time(job["created_at"]),
        "finished": format_local_time(job["finished_at"]),
    }
    print_fields(fields)
    print_warnings(job["warnings"])
