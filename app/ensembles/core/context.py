"""The fit context: random seed, threads or cluster executor, and progress reporting."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Protocol, Self

import numpy as np

from ..specs.base import BaseSpec
from .data import FeatureMatrix, TrainingData
from .model import FitResult
from .threads import parallel_map


class Executor(Protocol):
    def run_task[Result](
        self, task: Callable[[FitContext], Result], table: FeatureMatrix, context: FitContext, /
    ) -> Result:
        """Run `task` on a cluster worker, with the seed of `context` and the worker's thread count."""


@dataclass(frozen=True)
class FitContext:
    seed: int = 0
    thread_count: int = 1
    # Called from any thread with each increment of progress, as a fraction of the job. It may raise to cancel the job.
    on_progress: Callable[[float], None] | None = None
    progress_fraction: float = 1.0  # the fraction of the job that this context represents
    executor: Executor | None = None  # None runs all tasks in this process
    max_concurrent_tasks: int = 0  # the limit on tasks that this context has submitted to the executor at a time

    def fit(self, spec: BaseSpec, data: TrainingData) -> FitResult:
        """Fit a resolved spec of any kind. Its learner advances the progress of this context by a total of 1."""
        learner = import_module(f"..learners.{spec.kind}", __package__)
        context = self if spec.random_state is None else replace(self, seed=spec.random_state)
        task: Callable[[FitContext], FitResult] = partial(learner.fit, spec, data)
        return context.run_task(task, data.table) if spec.is_single_task else task(context)

    def run_task[Result](self, task: Callable[[FitContext], Result], table: FeatureMatrix) -> Result:
        """Run `task`, which reads `table`. It may run on another machine, so it must not rely on side effects."""
        return task(self) if self.executor is None else self.executor.run_task(task, table, self)

    def make_child(self, key: str | int, progress_fraction: float = 1.0) -> Self:
        """Return a subtask's context. Its seed is derived from `key`, so results are independent of scheduling."""
        digest = hashlib.blake2b(f"{self.seed}/{key}".encode(), digest_size=7).digest()
        return replace(self, seed=int.from_bytes(digest), progress_fraction=self.progress_fraction * progress_fraction)

    def map_tasks[Item, Result](self, task: Callable[[Item, Self], Result], items: Sequence[Item]) -> list[Result]:
        """Run `task(item, child_context)` on all items in parallel, dividing threads and progress equally."""
        task_count = max(1, len(items))
        task_context = replace(
            self,
            thread_count=max(1, self.thread_count // task_count),
            max_concurrent_tasks=math.ceil(self.max_concurrent_tasks / task_count),
        )

        def run_item(index: int) -> Result:
            return task(items[index], task_context.make_child(index, 1 / task_count))

        return parallel_map(run_item, range(len(items)), max(self.thread_count, self.max_concurrent_tasks))

    def make_rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def advance_progress(self, fraction: float = 1.0) -> None:
        """Report that a further `fraction` of the work of this context is complete."""
        if self.on_progress is not None:
            self.on_progress(fraction * self.progress_fraction)
