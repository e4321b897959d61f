"""Options and arguments that several commands share, and parsers for their values."""

import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option

if TYPE_CHECKING:
    from ..client.data import TableInput
    from ..client.options import ReadOptionsDict

UrlOption = Annotated[
    str | None, Option("--url", help="Server URL. Default: ENSEMBLERY_URL, or http://127.0.0.1:8000.")
]
JsonOption = Annotated[bool, Option("--json", help="Print the result as JSON.")]
LimitOption = Annotated[int, Option("--limit", min=1, help="Maximum number of items to list.")]
OutputOption = Annotated[str, Option("--output", "-o", help="Output file.")]
StatusOption = Annotated[
    Literal["queued", "running", "succeeded", "failed", "cancelled"] | None,
    Option("--status", help="Filter by status."),
]
ReadOption = Annotated[
    list[str] | None,
    Option("--read", metavar="OPTION=VALUE", help="Read option, such as sheet=2 or types=zip:category. Repeatable."),
]
ModelArgument = Annotated[str, Argument(help="Model id, name, name@version or name@alias.")]


def resolve_data_argument(argument: str) -> TableInput:
    """Return binary stdin for `-`, and otherwise `argument` unchanged."""
    return sys.stdin.buffer if argument == "-" else argument


def parse_assignments(assignments: list[str] | None, option_name: str) -> Iterator[tuple[str, str]]:
    """Yield `(name, value)` for each `NAME=VALUE` string. Any other format is a usage error of `option_name`."""
    for assignment in assignments or ():
        name, separator, value = assignment.partition("=")
        if not name or not separator:
            raise BadParameter(f"Expected NAME=VALUE, got {assignment!r}.", param_hint=option_name)
        yield name, value


def make_unique_dict[T](items: Iterable[tuple[str, T]], option_name: str) -> dict[str, T]:
    """Return `dict(items)`. A repeated key is a usage error of `option_name`."""
    result: dict[str, T] = {}
    for key, value in items:
        if key in result:
            raise BadParameter(f"{key!r} takes one value, but was repeated.", param_hint=option_name)
        result[key] = value
    return result


def parse_read_options(assignments: list[str] | None) -> ReadOptionsDict:
    """Convert `--read` values to read options. The server validates the names and values."""
    items = list(parse_assignments(assignments, "--read"))
    options: Any = make_unique_dict((item for item in items if item[0] not in ("missing", "types")), "--read")
    if missing_values := [value for name, value in items if name == "missing"]:
        options["missing"] = missing_values
    if column_types := [value.rpartition(":") for name, value in items if name == "types"]:
        options["types"] = make_unique_dict(((column, kind) for column, _, kind in column_types), "--read types")
    return options  # type: ignore[no-any-return]
