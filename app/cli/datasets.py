"""`ensemblery datasets`"""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from .connection import open_client
from .groups import ListingGroup
from .output import print_fields, print_message, print_records, print_result, print_warnings, truncate_list
from .parameters import (
    JsonOption,
    LimitOption,
    OutputOption,
    ReadOption,
    UrlOption,
    parse_read_options,
    resolve_data_argument,
)

if TYPE_CHECKING:
    from ..client.replies import Dataset, DatasetSummary

commands = Typer(name="datasets", cls=ListingGroup, help="List, show, upload and delete datasets.")

DatasetArgument = Annotated[str, Argument(help="Dataset id.")]
MAX_PRINTED_CATEGORIES = 3


@commands.command("list")
def list_datasets(limit: LimitOption = 50, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """List datasets, newest first."""
    with open_client(url) as client:
        print_result(client.datasets.list(limit), as_json, _print_datasets)


@commands.command("show")
def show_dataset(dataset: DatasetArgument, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Show the read options and column types of a dataset."""
    with open_client(url) as client:
        print_result(client.datasets.get(dataset), as_json, _print_dataset)


@commands.command("upload")
def upload_dataset(
    file: Annotated[str, Argument(help="Table file in any supported format, or - for stdin.")],
    name: Annotated[str | None, Option("--name", help="Display name. Default: the file name.")] = None,
    read_options: ReadOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Upload a table, so that several jobs can train on it."""
    with open_client(url) as client:
        dataset = client.datasets.upload(resolve_data_argument(file), name, **parse_read_options(read_options))
        print_result(dataset, as_json, _print_dataset)


@commands.command("download")
def download_dataset(dataset: DatasetArgument, output_path: OutputOption, url: UrlOption = None) -> None:
    """Save the original uploaded file."""
    with open_client(url) as client:
        client.datasets.download(dataset, output_path)
    print_message(f"Wrote {output_path}.")


@commands.command("leaderboard")
def show_leaderboard(dataset: DatasetArgument, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Rank the models that were trained on a dataset, best first."""
    with open_client(url) as client:
        print_result(client.datasets.leaderboard(dataset), as_json, _print_leaderboard)


@commands.command("delete")
def delete_dataset(dataset: DatasetArgument, url: UrlOption = None) -> None:
    """Delete a dataset. Models that were trained on it are kept."""
    with open_client(url) as client:
        client.datasets.delete(dataset)
    print_message(f"Deleted {dataset}.")


def _print_datasets(datasets: list[DatasetSummary]) -> None:
    print_records(datasets, "id", "name", "rows", columns="n_columns", created="created_at")


def _print_dataset(dataset: Dataset) -> None:
    options = " ".join(f"{name}={value!r}" for name, value in dataset["reading"].items() if value)
    print_fields({"dataset": dataset["id"], "name": dataset["name"], "rows": dataset["rows"], "read options": options})
    print()
    columns = [{**column, "values": _summarize_values(column)} for column in dataset["columns"]]
    print_records(columns, "name", "type", "missing", "values", excluded="left_out")
    print_warnings(dataset["warnings"])


def _summarize_values(column: dict[str, Any]) -> Any:
    """Return the range of a column, its most frequent categories, or its number of distinct values."""
    if column["min"] is not None:
        return f"{column['min']} to {column['max']}"
    if not column["levels"]:
        return column["distinct"] and f"{column['distinct']:,} distinct values"
    categories = [category["value"] for category in column["levels"]]
    return truncate_list(categories, MAX_PRINTED_CATEGORIES, column["distinct"])


def _print_leaderboard(leaderboard: dict[str, Any]) -> None:
    for ranking in leaderboard["boards"]:
        score_column = {f"{ranking['metric']} on {ranking['target']}": "score"}
        print_records(ranking["models"], "model_id", "rank", "name", "kind", **score_column, caveat="caveat")
    if not leaderboard["boards"]:
        print_message("No model has been trained on this dataset.")
    print_warnings(leaderboard["warnings"])
