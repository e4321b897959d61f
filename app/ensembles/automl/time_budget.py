"""Cost models that adapt a spec to its time budget."""

from ..specs import BaseSpec, ExtraTreesSpec, GradientBoostingSpec, LinearSpec, MlpSpec, SvmSpec
from .validation_plan import ValidationPlan

DEFAULT_TOTAL_SHRINKAGE = 30.0  # rounds times learning rate
_MAX_LEARNING_RATE = 0.3
_MIN_ROUNDS = 25
_SOLVER_IMPORT_SECONDS = 1.0
_MAX_UNINTERRUPTIBLE_SECONDS = 3.0  # neither the deadline nor cancellation stops a scikit-learn solver


def fit_spec_to_budget(
    spec: BaseSpec, plan: ValidationPlan, fit_seconds: float, search_seconds: float, total_shrinkage: float
) -> BaseSpec | None:
    """Return `spec` adapted to `fit_seconds` for each fit on one thread, or None if that is too little time.

    `search_seconds` remain for the whole search. Boosting needs `total_shrinkage`, its rounds times its learning rate.
    """
    row_count = plan.training_row_count
    output_count = plan.data.output_count
    round_seconds = row_count * plan.throughput.round_seconds_per_row
    if isinstance(spec, GradientBoostingSpec):
        assert spec.n_estimators is not None
        assert spec.learning_rate is not None
        assert spec.max_depth is not None
        # Deeper trees cost more, and random splits need more rounds.
        round_count = fit_seconds / (round_seconds * max(1, spec.max_depth / 5) ** 1.5)
        total_shrinkage *= 1.5 if spec.splitter == "random" else 1
        required_rate = total_shrinkage / min(round_count, spec.n_estimators)
        learning_rate = round(min(_MAX_LEARNING_RATE, max(spec.learning_rate, required_rate)), 3)
        return spec.model_copy(update={"learning_rate": learning_rate}) if round_count >= _MIN_ROUNDS else None
    if isinstance(spec, ExtraTreesSpec):
        tree_seconds = 10 * round_seconds / (output_count if output_count > 2 else 1) ** 0.5
        return spec if fit_seconds / tree_seconds >= spec.n_estimators else None

    # The other kinds are estimated in nanoseconds, from their operation counts.
    feature_count = int(plan.data.table.category_counts[plan.data.column_indices].clip(1, 100).sum())  # once encoded
    nanosecond = 1e-9 * plan.throughput.slowdown_factor
    if isinstance(spec, MlpSpec):
        input_count = feature_count + min(768, feature_count * (spec.bins or 0))
        epoch_seconds = row_count * (10 * (input_count + output_count) + 1500) * nanosecond
        encoding_seconds = 30 * row_count * feature_count * nanosecond
        return spec if 2 * epoch_seconds + encoding_seconds <= fit_seconds else None
    if isinstance(spec, LinearSpec):
        cost_per_cell = 100 * output_count**0.5 if output_count > 1 else 30 + min(row_count, feature_count) / 20
        solver_seconds = row_count * feature_count * cost_per_cell * nanosecond
    else:
        assert isinstance(spec, SvmSpec)
        solver_seconds = row_count**2 * (feature_count + 30) * nanosecond / 2
    can_import_solver = search_seconds >= 2 * _SOLVER_IMPORT_SECONDS * plan.throughput.slowdown_factor
    can_fit = solver_seconds * spec.count_fits() <= fit_seconds and solver_seconds <= _MAX_UNINTERRUPTIBLE_SECONDS
    return spec if can_import_solver and can_fit else None


def raise_learning_rate(spec: BaseSpec) -> BaseSpec:
    """Return a boosting spec with the maximum learning rate, and any other spec unchanged."""
    is_boosting = isinstance(spec, GradientBoostingSpec)
    return spec.model_copy(update={"learning_rate": _MAX_LEARNING_RATE}) if is_boosting else spec
