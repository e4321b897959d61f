"""Options for reading a file. A dataset reports its detected settings with the same fields."""

import io
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator

from ..errors import ErrorDetail, InputError
from ..validation import validate_input
from .names import quote_value
from .parsing.dates import DateOrder
from .parsing.numbers import DecimalMark

ColumnType = Literal["number", "category", "datetime", "text"]

# Keys that a prediction request has in addition to its rows. The file reader cannot apply them, so it rejects them.
PREDICTION_OPTIONS = ("members", "explain", "explain_class", "coverage", "monitor", "params", "output", "id_columns")

_CHARACTERS = {"comma": ",", "point": ".", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " "}


class ReadOptions(BaseModel):
    """Options for reading a file. An omitted option is detected."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal["csv", "json", "excel", "parquet"] | None = Field(
        None, description="`csv` is any delimited text, and `json` includes JSON Lines."
    )
    encoding: str | None = Field(None, description="A text encoding, such as `utf-8` or `cp1252`.")
    delimiter: str | None = Field(
        None, description="One character, or `comma`, `semicolon`, `tab`, `pipe`, `space`, or `none` for one column."
    )
    quote: Literal['"', "'", "none"] | None = Field(None, description="The quote character that may enclose a cell.")
    sheet: str | None = Field(None, description="A workbook's sheet, by name or by number from 1.")
    skip_rows: int | None = Field(None, ge=0, le=10_000, description="Rows above the table, empty ones included.")
    header_rows: int | None = Field(None, ge=0, le=10, description="Rows of column names. 0 means no header.")
    description_rows: int | None = Field(
        None, ge=0, le=10, description="Rows of units, questions or sub-headers below the header, which are not data."
    )
    skip_footer: int | None = Field(None, ge=0, le=10_000, description="Rows of totals or notes below the table.")
    subtotal_lines: list[Annotated[int, Field(ge=1, lt=2**31)]] | None = Field(
        None,
        description="Line numbers, from 1, of totals above or between the rows. An empty list keeps every row. "
        "In a query: `5,9`, or `none`.",
    )
    decimal: DecimalMark | None = Field(None, description="The decimal mark: `.` or `,`, also as `point` or `comma`.")
    date_order: DateOrder | None = Field(None, description="The order of day, month and year in `01/02/2024`.")
    missing: list[str] = Field([], max_length=100, description="Additional missing-value markers, for all columns.")
    types: dict[str, ColumnType] = Field({}, description="The type of a column, by its name.")
    reader_version: Literal[1, 2] | None = Field(
        None, description="The version of the detection rules. 1 reads a file as release 0.1.0 did. The default is 2."
    )

    @field_validator("subtotal_lines", mode="before")
    @classmethod
    def _split_line_numbers(cls, lines: object) -> object:
        if not isinstance(lines, str):
            return lines
        return [] if lines in ("", "none") else lines.split(",")

    @field_validator("reader_version", mode="before")
    @classmethod
    def _parse_version(cls, version: object) -> object:
        return int(version) if version in ("1", "2") else version

    @field_validator("delimiter", "decimal", mode="before")
    @classmethod
    def _resolve_character_name(cls, value: object) -> object:
        return _CHARACTERS.get(value, value) if isinstance(value, str) else value

    @field_validator("delimiter")
    @classmethod
    def _validate_delimiter(cls, value: str | None) -> str | None:
        if value not in (None, "none") and (len(value) != 1 or not value.isascii() or value in "\"'\r\n\0"):
            raise ValueError("must be one ASCII character other than a quote or a line break")
        return value

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, encoding: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
        except LookupError:
            raise ValueError("is not a known text encoding") from None
        return encoding or None

    @field_validator("sheet", mode="before")
    @classmethod
    def _coerce_sheet_number(cls, sheet: object) -> object:
        return str(sheet) if isinstance(sheet, int) else sheet

    @classmethod
    def from_query(cls, pairs: Iterable[tuple[str, str]]) -> Self:
        """Parse the options in a query or a form. `missing` and `types=column:type` may repeat."""
        fields: dict[str, Any] = {"missing": [], "types": {}}
        for key, value in pairs:
            if key == "missing":
                fields[key].append(value)
            elif key == "types":
                column, _, column_type = value.rpartition(":")
                _set_once(fields[key], column, column_type, key)
            elif key == "header":
                _set_once(fields, "header_rows", {"true": "1", "false": "0"}.get(value.lower(), value), key)
            elif key in cls.model_fields:
                _set_once(fields, key, value, key)
        return validate_input(cls, fields)


def _set_once(values: dict[str, Any], key: str, value: str, field: str) -> None:
    """Set `values[key]`, or raise an `InputError` for `field` if it already has a different value."""
    if values.setdefault(key, value) != value:
        message = f"{quote_value(key)} is given twice, as {quote_value(values[key])} and as {quote_value(value)}."
        raise InputError(ErrorDetail(message, field=field))
