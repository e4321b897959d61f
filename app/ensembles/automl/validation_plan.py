"""The sample size and folds that fit the time budget, estimated from a short pilot run of boosting."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...arrays import IntArray
from ..core.context import FitContext
from ..core.data import TrainingData
from ..model_selection.splits import TrainTestSplit, make_folds, make_holdout_split
from ..solvers.booster import Booster
from ..solvers.training_loops import run_boosting
from ..specs import Shape
from .portfolio import MANY_CLASSES_THRESHOLD, make_baseline_boosting_spec
from .timing import Timer

_MAX_PILOT_ROWS = 30_000
_MAX_PILOT_CELLS = 1_000_000
_MAX_PILOT_SCORES = 300_000
_MAX_PILOT_SECONDS = 0.15
_MAX_PILOT_TIME_FRACTION = 0.015
_MAX_SLOWDOWN_FACTOR = 20.0
_MIN_SAMPLE_ROWS = 1000
_MIN_ROUNDS = 120  # without time for these on all rows, a row sample gives a better model
_TYPICAL_ROUNDS = 500
_DEFAULT_FOLD_COUNT = 6
_MAX_FOLD_COUNT = 50
_MIN_CANDIDATES_WITH_FOLDS = 3
_SUFFICIENT_TEST_ROWS = 10_000
_SUFFICIENT_TEST_PREDICTIONS = 1_000_000  # rows times outputs


@dataclass(frozen=True)
class ThroughputEstimate:
    """The wall-clock cost of boosting on one thread."""

    setup_seconds_per_row: float
    round_seconds_per_row: float
    slowdown_factor: float  # wall-clock time over CPU time, which exceeds 1 on a busy machine

    @classmethod
    def from_pilot_run(cls, data: TrainingData, total_seconds: float, context: FitContext) -> Self:
        """Time at least two boosting rounds on a row sample, in a small fraction of `total_seconds`."""
        column_count = len(data.column_indices)
        row_count = min(_MAX_PILOT_ROWS, _MAX_PILOT_CELLS // column_count, _MAX_PILOT_SCORES // data.output_count)
        sample, _ = _sample_rows(data, max(200, row_count), context)
        spec = make_baseline_boosting_spec(get_data_shape(sample))
        timer = Timer(total_seconds, replace(context, progress_fraction=0))
        pilot_seconds = min(_MAX_PILOT_SECONDS, _MAX_PILOT_TIME_FRACTION * total_seconds)
        setup_seconds = 0.0

        def should_stop(booster: Booster) -> bool:
            nonlocal setup_seconds
            if booster.round_count == 1:
                setup_seconds = timer.cpu_seconds
                return False
            timer.check_deadline()
            return timer.elapsed_seconds >= pilot_seconds

        round_count = run_boosting(spec, sample, replace(timer.context, thread_count=1), should_stop).round_count
        round_seconds = max(1e-6, timer.cpu_seconds - setup_seconds) / (round_count - 1)
        estimate = cls(setup_seconds / len(sample), round_seconds / len(sample), slowdown_factor=1.0)
        return estimate.with_observed_timing(timer.elapsed_seconds, timer.cpu_seconds)

    def with_observed_timing(self, elapsed_seconds: float, cpu_seconds: float) -> Self:
        """Return this estimate rescaled to a machine on which `cpu_seconds` of work took `elapsed_seconds`."""
        slowdown_factor = min(_MAX_SLOWDOWN_FACTOR, max(1.0, elapsed_seconds / max(1e-3, cpu_seconds)))
        ratio = slowdown_factor / self.slowdown_factor
        return type(self)(self.setup_seconds_per_row * ratio, self.round_seconds_per_row * ratio, slowdown_factor)


@dataclass(frozen=True)
class ValidationPlan:
    data: TrainingData  # all input rows, or a sample of them
    sample_indices: IntArray  # (n_rows,): the index of each row of `data` in the input
    splits: list[TrainTestSplit]
    affordable_candidate_count: float  # an estimate of how many candidates fit the time budget
    throughput: ThroughputEstimate

    @classmethod
    def from_data(cls, data: TrainingData, total_seconds: float, context: FitContext) -> Self:
        """Run the pilot, then choose the sample and the splits for a search of `total_seconds`."""
        throughput = ThroughputEstimate.from_pilot_run(data, total_seconds, context.make_child("pilot"))
        # With many classes the first candidate is a network, whose cost does not grow by a tree for each class.
        round_seconds_per_row = throughput.round_seconds_per_row * min(1, MANY_CLASSES_THRESHOLD / data.output_count)
        single_thread_seconds = total_seconds * estimate_speedup(context.thread_count)
        min_seconds_per_row = throughput.setup_seconds_per_row / 2 + _MIN_ROUNDS * round_seconds_per_row
        row_count = max(_MIN_SAMPLE_ROWS, int(0.8 * single_thread_seconds / min_seconds_per_row))
        sample, sample_indices = _sample_rows(data, row_count, context.make_child("sample"))
        fit_count = single_thread_seconds / (len(sample) * round_seconds_per_row * _TYPICAL_ROUNDS)
        splits = _select_splits(sample, fit_count, context.make_child("folds").make_rng())
        candidate_count = max(_MIN_CANDIDATES_WITH_FOLDS, fit_count / len(splits)) if len(splits) > 1 else fit_count
        return cls(sample, sample_indices, splits, candidate_count, throughput)

    @property
    def training_row_count(self) -> int:
        return len(self.splits[-1][0]) if self.splits else len(self.data)


def estimate_speedup(thread_count: int) -> float:
    """Return how many times faster a fit runs on `thread_count` threads than on one."""
    return 1 + 0.7 * max(0, thread_count - 1)


def get_data_shape(data: TrainingData) -> Shape:
    return Shape(len(data), len(data.column_indices), data.class_names, float(data.target.min()))


def _select_splits(data: TrainingData, affordable_fit_count: float, rng: np.random.Generator) -> list[TrainTestSplit]:
    """Return the folds to validate on: more of them if the time budget allows more fits."""
    test_row_count = min(_SUFFICIENT_TEST_ROWS, _SUFFICIENT_TEST_PREDICTIONS // data.output_count)
    folds = make_folds(data, min(_MAX_FOLD_COUNT, max(_DEFAULT_FOLD_COUNT, len(data) // test_row_count)), rng)
    if data.times is not None:  # the latest periods, whose models have the most training rows
        return folds[-3:] if affordable_fit_count >= 12 else folds[-1:]
    # A small table needs all folds, to have enough test rows for fitting the ensemble weights.
    min_candidate_count = 4 if len(data) >= _MIN_SAMPLE_ROWS else 1
    if affordable_fit_count >= _DEFAULT_FOLD_COUNT * min_candidate_count:
        return folds[:_DEFAULT_FOLD_COUNT]
    return folds[:2] if affordable_fit_count >= 6 else folds[:1]


def _sample_rows(data: TrainingData, row_count: int, context: FitContext) -> tuple[TrainingData, IntArray]:
    """Return a stratified sample of about `row_count` rows, and their indices in `data`."""
    split = None
    if row_count < 0.9 * len(data):
        split = make_holdout_split(
            replace(data, groups=None, times=None), 1 - row_count / len(data), context.make_rng()
        )
    if split is None:
        return data, np.arange(len(data))
    sample = data.take(split[0])
    # A separate table, so that the other rows are never binned.
    return replace(sample, table=sample.matrix, row_indices=np.arange(len(sample))), split[0]
