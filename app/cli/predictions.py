"""`ensemblery predict`"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from .connection import exit_on_error, open_client
from .output import print_fields, print_json, print_message, print_table, print_warnings
from .parameters import (
    JsonOption,
    ReadOption,
    UrlOption,
    make_unique_dict,
    parse_assignments,
    parse_read_options,
    resolve_data_argument,
)

MAX_PRINTED_ROWS = 20
OUTPUT_OPTION = Option("--output", "-o", help="Output file: Parquet for a .parquet extension, else CSV.")
FormatOption = Annotated[
    Literal["csv", "csv_semicolon", "parquet"] | None,
    Option("--format", metavar="FORMAT", help="csv, parquet, or csv_semicolon (decimal commas, for Excel)."),
]
IdOption = Annotated[list[str] | None, Option("--id", help="Column to copy to the output, or '*' for all. Repeatable.")]
ExplainOption = Annotated[bool, Option("--explain", help="Add the top reasons and each feature's contribution.")]
ExplainClassOption = Annotated[
    str | None, Option("--explain-class", metavar="LABEL", help="Class to explain. Implies --explain.")
]
CoverageOption = Annotated[
    float | None, Option("--coverage", help="Add prediction intervals or sets with this coverage, such as 0.9.")
]


def predict_rows(
    model: Annotated[str, Argument(help="Model id, name, name@version, name@alias, or an exported .ensemblery file.")],
    data: Annotated[str | None, Argument(help="Table file in any supported format, or - for stdin.")] = None,
    row_values: Annotated[
        list[str] | None,
        Option("--set", metavar="COLUMN=VALUE", help="Value of a single input row, instead of a table. Repeatable."),
    ] = None,
    output_path: Annotated[str | None, OUTPUT_OPTION] = None,
    output_format: FormatOption = None,
    id_columns: IdOption = None,
    explain: ExplainOption = False,
    explain_class: ExplainClassOption = None,
    coverage: CoverageOption = None,
    read_options: ReadOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Predict each row of a table. Prints the first rows in a terminal, and all rows as CSV to a pipe."""
    if (data is None) == (not row_values):
        raise BadParameter("Pass either a table, or a single row with --set COLUMN=VALUE.")
    if as_json and (output_path or output_format or id_columns):
        raise BadParameter("--json prints the API response, and conflicts with --output, --format and --id.")
    row = make_unique_dict(parse_assignments(row_values, "--set"), "--set")
    table = [row] if data is None else resolve_data_argument(data)
    reading = parse_read_options(read_options)
    options = {"reading": reading, "explain": explain, "explain_class": explain_class, "coverage": coverage}
    file_path = None if output_path == "-" else output_path
    with _open_predict_methods(model, url) as (predict_json, predict_table, predict_file):
        if as_json:
            print_json(predict_json(table, **options))
        elif file_path is None and sys.stdout.isatty():
            _print_first_rows(predict_table(table, id_columns=id_columns or (), **options))
        else:
            destination = sys.stdout.buffer if file_path is None else file_path
            print_warnings(
                predict_file(table, destination, output=output_format, id_columns=id_columns or (), **options)
            )
            if file_path is not None:
                print_message(f"Wrote {file_path}.")


@contextmanager
def _open_predict_methods(model: str, url: str | None) -> Iterator[list[Any]]:
    """Yield `predict`, `predict_table` and `predict_file`, bound to `model`. An exported file runs in-process."""
    if "/" in model or model.endswith(".ensemblery"):
        from ..local import load

        with exit_on_error():
            local_model = load(model)
            yield [local_model.predict, local_model.predict_table, local_model.predict_file]
    else:
        with open_client(url) as client:
            yield [partial(method, model) for method in (client.predict, client.predict_table, client.predict_file)]


def _print_first_rows(table: Any) -> None:
    columns = table.slice(0, MAX_PRINTED_ROWS).to_pydict()
    if len(table) == 1:
        print_fields({name: values[0] for name, values in columns.items()})
    else:
        print_table(list(columns), zip(*columns.values(), strict=True))
    if len(table) > MAX_PRINTED_ROWS:
        print_message(f"Showing the first {MAX_PRINTED_ROWS} of {len(table):,} rows. Save all with --output FILE.")
