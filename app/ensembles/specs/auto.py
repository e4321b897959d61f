"""The spec of automatic model selection."""

from typing import Literal, Self

from pydantic import Field

from .base import BaseSpec


class AutoSpec(BaseSpec):
    """AutoML: trains diverse models within a time limit, and ensembles them using their held-out predictions."""

    is_single_task = False  # the search runs in the job's process, which tracks the time limit

    kind: Literal["auto"] = "auto"
    time_limit: float = Field(60, ge=1, le=86_400, description="The job's time budget in seconds, excluding queueing.")

    def with_elapsed_time(self, seconds: float) -> Self:
        return self.model_copy(update={"time_limit": max(0.0, self.time_limit - seconds)})
