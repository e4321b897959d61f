"""The spec of a hyperparameter search, and the generation of its trials."""

import itertools
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

from pydantic import Discriminator, Field, JsonValue, PrivateAttr, Tag

from ...errors import ErrorDetail, InputError
from .base import BaseSpec, Shape, make_field_error
from .fit_reuse import estimate_out_of_bag_fraction, group_staged_specs
from .paths import replace_at_path
from .planning import check_spec_count, count_specs, parse_spec, plan
from .ranges import MAX_TRIALS, Range

if TYPE_CHECKING:
    from .base import Spec

OUT_OF_BAG_WITH_TIMES_MESSAGE = "`cv` = 'oob' ignores time order. With a time column, set `cv` to a number of folds."
LOWER_IS_BETTER = {"brier", "log_loss", "rmse", "mse", "mae", "mape", "max_error"}
_DEFAULT_N_ITER = 20
_MAX_DRAWS_PER_TRIAL = 20  # random search redraws duplicates
# The first metric of each task is its default.
_CLASSIFICATION_METRICS = (
    *("brier", "log_loss", "accuracy", "balanced_accuracy"),
    *("roc_auc", "average_precision", "precision", "recall", "f1"),
)
_REGRESSION_METRICS = ("rmse", "mse", "mae", "mape", "max_error", "r2")
_SCIKIT_LEARN_ALIASES = {
    "neg_brier_score": "brier",
    "neg_log_loss": "log_loss",
    "neg_root_mean_squared_error": "rmse",
    "neg_mean_squared_error": "mse",
    "neg_mean_absolute_error": "mae",
    "neg_mean_absolute_percentage_error": "mape",
    "neg_max_error": "max_error",
}
_MULTICLASS_ALIASES = {"roc_auc_ovr": "roc_auc", **{f"{name}_macro": name for name in ("precision", "recall", "f1")}}

Choices = Annotated[
    Annotated[list[JsonValue], Field(min_length=1, max_length=MAX_TRIALS), Tag("list")]
    | Annotated[Range, Tag("range")],
    Discriminator(lambda value: "range" if isinstance(value, dict | Range) else "list"),
]
TrialParams = dict[str, Any]  # maps a dotted path to one value


class Trial(NamedTuple):
    params: TrialParams
    spec: BaseSpec  # resolved


class SearchSpec(BaseSpec):
    """Grid or randomized hyperparameter search over any spec. The best trial is refitted on all rows."""

    is_single_task = False

    kind: Literal["search"] = "search"
    estimator: Spec = Field(description="The estimator to tune.")
    params: dict[str, Choices] = Field(
        min_length=1,
        max_length=20,
        description="Maps dotted paths in `estimator`, such as `estimators.0.max_depth`, to value lists or ranges.",
    )
    strategy: Literal["grid", "random"] = Field(
        "grid", description="`grid` tries every combination. `random` samples `n_iter` combinations."
    )
    n_iter: int | None = Field(None, ge=1, le=MAX_TRIALS, description="The number of `random` trials. Default: 20.")
    cv: Annotated[int, Field(ge=2, le=100)] | Literal["oob"] = Field(
        5, description="The number of cross-validation folds, or `oob` to use out-of-bag scores."
    )
    scoring: str | None = Field(None, description="The metric to optimize. Default: `brier`, or `rmse` for regression.")

    # Defaults depend on the searched parameters, so `estimator` stays unresolved and each trial is resolved separately.
    _shape: Shape = PrivateAttr(Shape(0, 0))
    _fit_count: int = PrivateAttr(1)

    def resolve(self, shape: Shape, path: str = "spec") -> Self:
        if self.n_iter is not None and self.strategy == "grid":
            raise make_field_error(path, "n_iter", "`n_iter` requires the strategy `random`, not `grid`.")
        value_count = sum(len(choices) for choices in self.params.values() if isinstance(choices, list))
        if value_count > MAX_TRIALS:
            message = f"`params` lists {value_count:,} values, and the limit is {MAX_TRIALS:,}. Use ranges."
            raise make_field_error(path, "params", message)
        spec = self.model_copy(update={"scoring": self._resolve_scoring(shape, path)})
        if self.strategy == "random":
            spec = spec.with_defaults(n_iter=_DEFAULT_N_ITER)
        spec._shape = shape
        spec._fit_count = _SearchSpace(spec, shape, path).count_fits()
        return spec

    def count_fits(self) -> int:
        return self._fit_count

    def count_variants(self) -> int:
        if self.n_iter or self.strategy == "random":
            return self.n_iter or _DEFAULT_N_ITER
        value_counts = (
            len(choices if isinstance(choices, list) else choices.get_grid_values(is_integer=False))
            for choices in self.params.values()
        )
        return min(MAX_TRIALS, math.prod(value_counts))

    def generate_trials(self, seed: int) -> list[Trial]:
        """Return the trials of this search, which must be resolved."""
        return _SearchSpace(self, self._shape, "spec").generate_trials(seed)

    @property
    def is_lower_better(self) -> bool:
        return self.scoring in LOWER_IS_BETTER

    def _resolve_scoring(self, shape: Shape, path: str) -> str:
        metrics = _CLASSIFICATION_METRICS if shape.classes else _REGRESSION_METRICS
        aliases = _SCIKIT_LEARN_ALIASES | (_MULTICLASS_ALIASES if len(shape.classes) > 2 else {})
        metric = metrics[0] if self.scoring is None else aliases.get(self.scoring, self.scoring)
        if metric not in metrics:
            message = f"`scoring` = {metric!r:.100} is not a metric of this task. Choose from {', '.join(metrics)}."
            raise make_field_error(path, "scoring", message)
        return metric


class _SearchSpace:
    """Generates and validates the trials of a search, attributing each error to the parameter that caused it."""

    def __init__(self, search: SearchSpec, shape: Shape, path: str) -> None:
        self._search = search
        self._shape = shape
        self._path = path
        self._resolved_estimator = self._try_resolve(search.estimator)
        self._ranges = {key: choices for key, choices in search.params.items() if isinstance(choices, Range)}
        self._is_integer = {key: self._requires_integers(key) for key in self._ranges}

    def generate_trials(self, seed: int) -> list[Trial]:
        return self._build_trials(self._generate_combinations(seed))

    def count_fits(self) -> int:
        """Return the maximum number of base models trained by all trials and the final refit."""
        trials = self.generate_trials(seed=0)
        fit_counts = [trial.spec.count_fits() for trial in trials]
        if self._search.strategy == "grid":
            groups = group_staged_specs([trial.spec for trial in trials], self._search.scoring)
            fits_per_fold = sum(fit_counts[group[-1]] for group in groups)
        else:  # the job's seed samples different trials, so assume that each is as large as the largest extreme
            extreme_trials = self._build_trials(self._generate_extremes(trials[0].params))
            fits_per_fold = len(trials) * max(trial.spec.count_fits() for trial in trials + extreme_trials)
        fold_count = 1 if self._search.cv == "oob" else self._search.cv
        return fits_per_fold * fold_count + max(fit_counts)

    def _generate_combinations(self, seed: int) -> list[TrialParams]:
        """Return the full grid if it is small enough, otherwise up to `n_iter` distinct random combinations."""
        trial_count = self._search.n_iter
        grid = {key: self._get_discrete_values(key) for key in self._search.params}
        grid_size = math.prod(len(values) if values else math.inf for values in grid.values())
        if grid_size <= (trial_count or MAX_TRIALS):
            return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
        if trial_count is None:
            message = f"This grid has {grid_size:,} points, and the limit is {MAX_TRIALS:,}. Use the strategy `random`."
            raise make_field_error(self._path, "params", message)
        rng = random.Random(seed)

        def sample_parameter(key: str) -> Any:
            if grid[key]:
                return rng.choice(grid[key])
            return self._ranges[key].sample_value(rng.random(), self._is_integer[key])

        combinations: dict[str, TrialParams] = {}
        for _ in range(_MAX_DRAWS_PER_TRIAL * trial_count):
            params = {key: sample_parameter(key) for key in grid}
            combinations[repr(params)] = params
            if len(combinations) == trial_count:
                break
        return list(combinations.values())

    def _generate_extremes(self, params: TrialParams) -> Iterator[TrialParams]:
        """Yield copies of `params` with one parameter set to each of its listed values or range endpoints."""
        for key, choices in self._search.params.items():
            if isinstance(choices, list):
                yield from (params | {key: value} for value in choices)
            else:
                values = choices.get_grid_values(self._is_integer[key])
                yield from (params | {key: value} for value in (values[0], values[-1]))

    def _get_discrete_values(self, key: str) -> Sequence[Any]:
        """Return the candidate values of a parameter, or an empty sequence if it is sampled from a continuous range."""
        choices = self._search.params[key]
        if isinstance(choices, list):
            return choices
        is_discrete = choices.is_discrete or self._search.strategy == "grid"
        return choices.get_grid_values(self._is_integer[key]) if is_discrete else ()

    def _requires_integers(self, key: str) -> bool:
        """Return whether a range has integer bounds and its parameter rejects a fractional value.

        The JSON number type cannot decide this, because JavaScript writes 1.0 as 1.
        """
        bounds = self._ranges[key]
        if any(number % 1 for number in (bounds.min, bounds.max, bounds.step or 0)):
            return False
        first_values = {name: values[0] for name, values in self._search.params.items() if isinstance(values, list)}
        try:
            self._apply_params(first_values | {key: bounds.min + 0.5})
        except InputError:
            return True
        return False

    def _build_trials(self, combinations: Iterable[TrialParams]) -> list[Trial]:
        trials = []
        spec_count = 0
        for params in combinations:
            spec = self._resolve_trial(params)
            trials.append(Trial(params, spec))
            spec_count += count_specs(spec, self._path)  # a parameter value can be a spec of any size
            check_spec_count(spec_count, self._path)
        return trials

    def _resolve_trial(self, params: TrialParams) -> BaseSpec:
        unresolved = self._apply_params(params)
        try:
            spec = plan(unresolved, self._shape, f"{self._path}.estimator").spec
        except InputError as error:
            raise InputError(*(self._attribute_trial_error(detail, params) for detail in error.faults)) from None
        if self._search.cv == "oob" and not estimate_out_of_bag_fraction(spec, self._shape.row_count):
            reason = "Only a forest or bagging whose members leave rows out has out-of-bag scores."
            raise make_field_error(self._path, "cv", f"{reason} Set `cv` to a number of folds.")
        return spec

    def _apply_params(self, params: TrialParams) -> BaseSpec:
        """Return the unresolved estimator with `params` substituted."""
        spec = self._search.estimator
        resolved = self._resolved_estimator
        for key in sorted(params, key=lambda key: key.count(".")):  # substitute a member before its parameters
            value = params[key]
            try:
                spec = parse_spec(replace_at_path(spec, resolved, self._split_path(key), value))
            except InputError as error:
                raise InputError(
                    *(self._attribute_value_error(detail, key, value) for detail in error.faults)
                ) from None
            if isinstance(value, dict | list) or key.endswith("kind"):
                resolved = self._try_resolve(spec)
        return spec

    def _try_resolve(self, spec: BaseSpec) -> BaseSpec:
        """Return `spec` resolved, or unchanged if it is valid only once the searched values are substituted."""
        try:
            return plan(spec, self._shape).spec
        except InputError:
            return spec

    def _split_path(self, key: str) -> list[str]:
        """Split a dotted path, dropping a leading `estimator` unless the tuned spec has a field of that name."""
        segments = key.split(".")
        has_redundant_prefix = segments[0] == "estimator" and not hasattr(self._search.estimator, "estimator")
        return segments[1:] if has_redundant_prefix else segments

    def _attribute_value_error(self, detail: ErrorDetail, key: str, value: Any) -> ErrorDetail:
        """Move a parsing error to the parameter `key`. For a nested spec, the message keeps the inner path."""
        inner_path = detail.field.removeprefix("spec.") if isinstance(value, dict) and detail.field else None
        message = f"At `{inner_path}`: {detail.message}" if inner_path else detail.message
        return ErrorDetail(message, f"{self._path}.params.{key}", value=f"{value!s:.100}")

    def _attribute_trial_error(self, detail: ErrorDetail, params: TrialParams) -> ErrorDetail:
        """Move a resolution error to the searched parameter with the same field name, if there is one."""
        for key, value in params.items():
            if str(detail.field).endswith(f".{key.rsplit('.', 1)[-1]}"):
                return ErrorDetail(detail.message, f"{self._path}.params.{key}", value=f"{value!s:.100}")
        return ErrorDetail(f"{detail.message} This occurs in the trial {params!s:.300}.", detail.field)
