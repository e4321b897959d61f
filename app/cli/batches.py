"""`ensemblery batches`"""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Typer

from .connection import open_client
from .groups import ListingGroup
from .jobs import format_status, print_cancel_hint_on_interrupt
from .output import print_fields, print_message, print_records, print_result, print_warnings
from .parameters import (
    JsonOption,
    LimitOption,
    ModelArgument,
    OutputOption,
    ReadOption,
    StatusOption,
    UrlOption,
    parse_read_options,
    resolve_data_argument,
)
from .predictions import OUTPUT_OPTION, CoverageOption, ExplainClassOption, ExplainOption, FormatOption, IdOption

if TYPE_CHECKING:
    from ..client.replies import Batch

commands = Typer(name="batches", cls=ListingGroup, help="Score tables of any size on a worker.")

BatchArgument = Annotated[str, Argument(help="Batch id, or latest.")]


@commands.command("run")
def run_batch(
    model: ModelArgument,
    data: Annotated[str, Argument(help="Dataset id, or a table file to upload.")],
    output_path: Annotated[str, OUTPUT_OPTION],
    output_format: FormatOption = None,
    id_columns: IdOption = None,
    explain: ExplainOption = False,
    explain_class: ExplainClassOption = None,
    coverage: CoverageOption = None,
    read_options: ReadOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Submit a batch, wait for it, and save the result."""
    from ..client.files import infer_output_format

    with open_client(url) as client:
        batch = client.batches.submit(
            model,
            resolve_data_argument(data),
            output=output_format or infer_output_format(output_path),
            id_columns=id_columns or (),
            reading=parse_read_options(read_options),
            explain=explain,
            explain_class=explain_class,
            coverage=coverage,
        )
        with print_cancel_hint_on_interrupt(batch, "batches"):
            batch = client.batches.wait(batch)
        client.batches.download(batch, output_path)
        print_result(batch, as_json, _print_batch)


@commands.command("list")
def list_batches(
    status: StatusOption = None, limit: LimitOption = 50, url: UrlOption = None, as_json: JsonOption = False
) -> None:
    """List batches, newest first."""
    with open_client(url) as client:
        print_result(client.batches.list(limit, status=status), as_json, _print_batches)


@commands.command("show")
def show_batch(batch: BatchArgument, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Show the current state of a batch."""
    with open_client(url) as client:
        print_result(client.batches.get(batch), as_json, _print_batch)


@commands.command("download")
def download_batch(batch: BatchArgument, output_path: OutputOption, url: UrlOption = None) -> None:
    """Wait for a batch, and save its result in the format that it was submitted with."""
    with open_client(url) as client:
        client.batches.download(client.batches.wait(batch), output_path)
    print_message(f"Wrote {output_path}.")


@commands.command("cancel")
def cancel_batch(batch: BatchArgument, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Cancel a queued or running batch."""
    with open_client(url) as client:
        print_result(client.batches.cancel(batch), as_json, _print_batch)


@commands.command("delete")
def delete_batch(batch: BatchArgument, url: UrlOption = None) -> None:
    """Delete a finished batch and its result."""
    with open_client(url) as client:
        client.batches.delete(batch)
    print_message(f"Deleted {batch}.")


def _print_batches(batches: list[Batch]) -> None:
    records = [{**batch, "status": format_status(batch)} for batch in batches]
    print_records(records, "id", "status", "model", dataset="dataset_id", rows="rows", created="created_at")


def _print_batch(batch: Batch) -> None:
    fields = {"batch": batch["id"], "status": format_status(batch), "error": batch["error"], "model": batch["model_id"]}
    print_fields(fields | {"dataset": batch["dataset_id"], "rows": batch["rows"], "columns": batch["columns"]})
    print_warnings(batch["warnings"])
