"""The numeric range of a search parameter."""

import math
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_TRIALS = 5000
_DEFAULT_GRID_SIZE = 5
_MAX_EXHAUSTIVE_INTEGERS = 20
Number = Annotated[int, Field(ge=-(10**15), le=10**15)] | Annotated[float, Field(ge=-1e15, le=1e15)]


class Range(BaseModel):
    """The closed interval from `min` to `max`. Its values are integers if the parameter accepts only integers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    min: Number
    max: Number
    step: Number | None = Field(None, description="The spacing between values, starting at `min`.")
    count: int | None = Field(None, ge=2, le=MAX_TRIALS, description="The number of evenly spaced values.")
    log: bool = Field(False, description="Whether to space or sample the values uniformly on a logarithmic scale.")

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if self.min >= self.max:
            raise ValueError(f"`min` ({self.min}) must be below `max` ({self.max})")
        if self.log and self.min <= 0:
            raise ValueError(f"a logarithmic range needs a `min` above 0, not {self.min}")
        if self.step is not None and (self.count or self.log):
            raise ValueError("`step` cannot be combined with `count` or `log`")
        if self.step is not None and self.step * MAX_TRIALS <= self.max - self.min:
            raise ValueError(f"`step` ({self.step}) must be above 0 and give at most {MAX_TRIALS:,} values")
        return self

    @property
    def is_discrete(self) -> bool:
        return self.step is not None or self.count is not None

    def get_grid_values(self, is_integer: bool) -> list[float]:
        """Return the distinct values that a grid search tries, in ascending order."""
        span = self.max - self.min
        is_exhaustive = is_integer and not self.is_discrete and not self.log and span < _MAX_EXHAUSTIVE_INTEGERS
        step = 1 if is_exhaustive else self.step
        if step:
            values = [self.min + index * step for index in range(math.floor(span / step + 1e-9) + 1)]
        else:
            count = self.count or _DEFAULT_GRID_SIZE
            values = [self._interpolate_value(self.max, index / (count - 1)) for index in range(count)]
        return list(dict.fromkeys(round(value) if is_integer else float(f"{value:.12g}") for value in values))

    def sample_value(self, quantile: float, is_integer: bool) -> float:
        """Return the value at `quantile`, in [0, 1), of the uniform or log-uniform distribution over the range."""
        if is_integer:
            return min(int(self.max), math.floor(self._interpolate_value(self.max + 1, quantile)))
        rounded = float(f"{self._interpolate_value(self.max, quantile):.6g}")
        return float(min(self.max, max(self.min, rounded)))

    def _interpolate_value(self, upper_bound: float, fraction: float) -> float:
        """Interpolate between `min` and `upper_bound` on the scale of this range."""
        if self.log:
            return math.exp(math.log(self.min) + fraction * (math.log(upper_bound) - math.log(self.min)))
        return self.min + fraction * (upper_bound - self.min)
