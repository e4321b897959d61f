"""Column rules and summary statistics of a table. The field names are stored and public."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from ..errors import WarningDetail
from .options import ColumnType, ReadOptions
from .parsing.categories import Label
from .parsing.dates import DateOrder
from .parsing.durations import DurationFormat
from .parsing.numbers import DecimalMark
from .parsing.numeric_dates import DateEncoding
from .parsing.units import PERCENT_EXPONENTS, ColumnUnit

ExclusionReason = Literal["id", "constant", "text"]

HISTOGRAM_BINS = 20
HISTOGRAM_ROWS = 20_000
_MAX_MEAN_FRACTION = 1.5


class ColumnRule(BaseModel):
    """The format of a column's cells. It is fixed at upload, stored with a model, and applied to every request."""

    model_config = ConfigDict(frozen=True)

    decimal: DecimalMark | None = None
    unit: str = Field("", description="The currency, percent sign or unit that accompanies the numbers.")
    unit_exponents: dict[str, int] = Field(
        {}, description="The power of ten by which a unit scales a cell. With -2 for `%`, `12%` is 0.12."
    )
    requires_unit: bool = Field(False, description="Text with a nonzero number and no unit is an invalid cell.")
    had_ambiguous_commas: bool = Field(
        False, description="The column had cells such as `1,234`, so `decimal` resolves them in JSON rows too."
    )
    duration_format: DurationFormat | None = Field(
        None, description="Set for durations, which are seconds. It is the meaning of a cell such as `2:30`."
    )
    date_encoding: DateEncoding | None = Field(None, description="The meaning of a number in a date column.")
    date_order: DateOrder | None = None
    has_date: bool = False
    has_time: bool = False
    zoned: bool = Field(False, description="Timestamps have a time zone, and are stored in UTC.")
    quoted: bool = Field(False, description="The numbers were strings, so class labels are returned as strings.")
    keep_case: bool = Field(False, description="Categories are case-sensitive.")
    reads_bounds: bool = Field(False, description="`<10` and `10+` are read as 10, and `10-15` as its midpoint.")
    had_odd_cells: bool = Field(
        False, description="The column had cells that are not of its type, so such cells are missing, not errors."
    )

    def get_column_unit(self) -> ColumnUnit:
        return ColumnUnit(self.unit, self.unit_exponents, self.requires_unit)


class LevelCount(BaseModel):
    value: Label
    count: int


class ColumnProfile(BaseModel):
    name: str
    type: ColumnType
    missing: int
    distinct: int | None = Field(description="Null for numbers or dates with more than 1,000 distinct values.")
    min: int | float | str | None = None
    max: int | float | str | None = None
    mean: float | None = None
    histogram: list[float] = Field(
        [],
        description="For numbers and dates: the fraction of values in each of 20 equal bins from `min` to `max`. "
        "Integers get bins of integer width, so there may be fewer. A large table is sampled to 20,000 rows.",
    )
    levels: list[LevelCount] = Field([], description="The most frequent categories.")
    rule: ColumnRule = ColumnRule()
    left_out: ExclusionReason | None = Field(None, description="Why training excludes this column.")

    def make_input_rule(self) -> ColumnRule:
        """Return the rule for a model. A column of fractions accepts `12%`, which a workbook stores as 0.12."""
        if self.mean is None or self.rule.unit or self.rule.unit_exponents:
            return self.rule
        # On the scale of 0 to 100, `12%` would mean 12.
        has_fractions = self.mean <= _MAX_MEAN_FRACTION and float(self.min or 0) >= -_MAX_MEAN_FRACTION
        return self.rule.model_copy(update={"unit_exponents": PERCENT_EXPONENTS}) if has_fractions else self.rule


class TableProfile(BaseModel):
    rows: int
    columns: list[ColumnProfile]
    reading: ReadOptions = Field(description="The reading options, as given or detected.")
    warnings: list[WarningDetail]
    labels: dict[str, list[Label]] = Field(
        description="The classes of each column that could be a classification target."
    )
