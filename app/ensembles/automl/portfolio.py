"""The specs that `auto` tries, in order: a fixed set of diverse models, then random variations."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..specs import BaseSpec, ExtraTreesSpec, GradientBoostingSpec, LinearSpec, MlpSpec, Shape, SvmSpec

MANY_CLASSES_THRESHOLD = 6
_MAX_SVM_ROWS = 6000
_MAX_LEAVES_PER_FOREST_TREE = 2000
# These bound the size and prediction time of one boosted model.
_MAX_ROUNDS = 2500
_MAX_TREES = 16_000
_MAX_LEAVES = 600_000
_MAX_DEPTH = 10

type NamedSpec = tuple[str, BaseSpec]


def make_baseline_boosting_spec(shape: Shape) -> GradientBoostingSpec:
    return _make_boosting_spec(shape, depth=5, feature_fraction=0.3, leaf_size=5, l2=3)


def generate_portfolio(shape: Shape, is_target_skewed: bool, rng: np.random.Generator) -> Iterator[NamedSpec]:
    """Yield named, resolved specs indefinitely. Learning rates are minimums, which the time budget may raise."""
    make_boosting = partial(_make_boosting_spec, shape)
    make_network = partial(_make_network_spec, shape)
    log_link: dict[str, Any] = {"loss": "poisson"} if is_target_skewed else {}
    baselines: list[NamedSpec] = [("boosting", make_baseline_boosting_spec(shape)), ("network", make_network())]
    yield from reversed(baselines) if len(shape.classes) > MANY_CLASSES_THRESHOLD else baselines
    yield (
        "random_boosting",
        make_boosting(depth=6, feature_fraction=0.6, leaf_size=3, l2=0.5, learning_rate=0.04, splitter="random"),
    )
    yield "extra_trees", _make_extra_trees_spec(shape)
    yield "linear", LinearSpec(alpha=3.0, max_iter=200).resolve(shape)
    yield "deep_boosting", make_boosting(depth=8, feature_fraction=0.3, leaf_size=3, l2=5, **log_link)
    if shape.row_count <= _MAX_SVM_ROWS:
        yield "svm", SvmSpec(C=3, cv=2 if shape.classes else 0).resolve(shape)
    yield "deep_network", make_network(hidden_layer_sizes=[64, 64, 64], bins=8, dropout=0.03)
    yield (
        "shallow_boosting",
        make_boosting(depth=3, feature_fraction=0.3, leaf_size=5, l2=0.5, learning_rate=0.05, **log_link),
    )
    yield "fine_network", make_network(bins=48, dropout=0.05, alpha_factor=0.5, feature_penalty_factor=2)
    if shape.row_count < 20 * shape.feature_count:
        yield "cautious_linear", LinearSpec(alpha=10.0 * shape.feature_count, max_iter=200).resolve(shape)

    def draw_choice(*choices: Any) -> Any:
        return choices[rng.integers(len(choices))]

    for number in itertools.count(2):
        for name, splitter in (("boosting", "best"), ("random_boosting", "random")):
            boosting_spec = make_boosting(
                depth=draw_choice(2, 3, 4, 5, 6, 8) + (splitter == "random"),
                feature_fraction=draw_choice(0.1, 0.2, 0.35, 0.6) * (1.6 if splitter == "random" else 1),
                leaf_size=draw_choice(1, 3, 8, 20, 50),
                l2=draw_choice(0.1, 1, 3, 10),
                splitter=splitter,
                subsample=draw_choice(0.5, 0.8, 0.9),
                max_levels=draw_choice(4, 16, 16, 64),
                **draw_choice({}, log_link),
            )
            yield f"{name}_{number}", boosting_spec
        network_spec = make_network(
            hidden_layer_sizes=draw_choice([128], [128, 128], [192, 96], [96, 96, 96]),
            alpha_factor=draw_choice(0.3, 1, 2),
            feature_penalty_factor=draw_choice(0.3, 1, 3, 6),
            learning_rate_init=draw_choice(0.002, 0.005),
            bins=draw_choice(0, 6, 16, 48),
            dropout=draw_choice(0, 0.1, 0.2, 0.35),
        )
        yield f"network_{number}", network_spec


def _make_boosting_spec(
    shape: Shape, *, depth: int, feature_fraction: float, leaf_size: int, l2: float, **overrides: Any
) -> GradientBoostingSpec:
    """Return a boosting spec with these settings scaled to `shape`. `overrides` are spec fields."""
    max_features = max(2, round(feature_fraction * min(shape.feature_count, 20 * shape.feature_count**0.5)) + 1)
    depth = min(_MAX_DEPTH, depth + (shape.row_count >= 30_000) + 2 * (shape.row_count >= 200_000))
    fields = {
        "n_estimators": max(20, min(_MAX_ROUNDS, _MAX_LEAVES // 2**depth, _MAX_TREES // (len(shape.classes) or 1))),
        "learning_rate": 0.03,
        "max_depth": depth,
        "max_features": max_features if max_features < shape.feature_count else "all",
        "min_samples_leaf": max(1, min(leaf_size, shape.row_count // 50)),
        "l2_regularization": l2,
        "subsample": 0.8 if 100 <= shape.row_count < 200_000 else 1.0,
        "max_levels": 16,
    }
    return GradientBoostingSpec(**fields | overrides).resolve(shape)


def _make_network_spec(
    shape: Shape, *, alpha_factor: float = 1, feature_penalty_factor: float = 1, **overrides: Any
) -> MlpSpec:
    """Return an `adamw` spec whose default penalties are multiplied by the factors. `overrides` are spec fields."""
    epoch_count = min(300, max(60, 1_000_000 // shape.row_count))
    fields = {"hidden_layer_sizes": [128, 128], "solver": "adamw", "max_iter": epoch_count, "early_stopping": False}
    spec = MlpSpec.model_validate(fields | overrides).resolve(shape)
    alpha = round(alpha_factor * (spec.alpha or 0.0), 6)
    feature_penalty = round(feature_penalty_factor * (spec.feature_penalty or 0.0), 8)
    return spec.model_copy(update={"alpha": alpha, "feature_penalty": feature_penalty})


def _make_extra_trees_spec(shape: Shape) -> ExtraTreesSpec:
    max_features = max(2, round(min(shape.feature_count / 2, 5 * shape.feature_count**0.5)))
    return ExtraTreesSpec(
        n_estimators=100,
        max_features=max_features if max_features < shape.feature_count else "all",
        min_samples_leaf=max(1 if shape.classes else 2, shape.row_count // _MAX_LEAVES_PER_FOREST_TREE),
        max_levels=16,
    ).resolve(shape)
