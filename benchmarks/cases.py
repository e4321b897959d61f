"""Benchmark cases: a table, a spec, and the target speedup of the fit over the fastest peer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from .estimators import BOOSTING_PEERS, FOREST_PEERS
from .tables import Table, generate_table, load_public_table


@dataclass(frozen=True)
class Case:
    table: Callable[[], Table]
    spec: dict
    target_speedup: float
    runtimes: tuple[tuple[str, str], ...] = ()  # a runtime, and the peer whose model it runs

    @property
    def peers(self):
        return list(BOOSTING_PEERS if self.spec["kind"] == "gradient_boosting" else FOREST_PEERS)


def make_boosting_case(table, target=2, runtimes=(), rounds=100, **shape):
    spec = {"kind": "gradient_boosting", "n_estimators": rounds, "learning_rate": 0.1, "l2_regularization": 1.0}
    no_sampling = {"subsample": 1.0, "max_features": "all", "min_samples_leaf": 20}
    return Case(table, spec | no_sampling | (shape or {"max_depth": 6}), target, (("oneDAL", "XGBoost"), *runtimes))


def make_forest_case(table, target=5, runtimes=(), kind="random_forest", trees=100, **settings):
    spec = {"kind": kind, "n_estimators": trees, "max_features": "sqrt", "min_samples_leaf": 1}
    return Case(table, spec | settings, target, runtimes)


def make_table_factory(*arguments, **keywords):
    return partial(generate_table, *arguments, **keywords)


DIAMONDS = partial(load_public_table, "ggplot2", "diamonds", "price")
FERTILITY = partial(load_public_table, "AER", "Fertility", "morekids")

CASES = {
    "boosting 500k": make_boosting_case(make_table_factory(500_000), runtimes=(("Treelite", "XGBoost"),)),
    "boosting 1k": make_boosting_case(make_table_factory(1_000), target=1),
    "boosting 10k": make_boosting_case(make_table_factory(10_000), target=1),
    "boosting 50k": make_boosting_case(make_table_factory(50_000)),
    "boosting 5M": make_boosting_case(make_table_factory(5_000_000), rounds=30),
    "boosting 200k x 10": make_boosting_case(make_table_factory(200_000, 10)),
    "boosting 40k x 1000": make_boosting_case(make_table_factory(40_000, 1000), rounds=30),
    "boosting 100k 5 classes": make_boosting_case(make_table_factory(100_000, classes=5)),
    "boosting 200k regression": make_boosting_case(make_table_factory(200_000, classes=0)),
    "boosting 200k skewed": make_boosting_case(make_table_factory(200_000, style="skewed")),
    "boosting 200k few-valued": make_boosting_case(make_table_factory(200_000, style="few-valued")),
    "boosting 200k mixed": make_boosting_case(make_table_factory(200_000, style="mixed")),
    "boosting 200k depth 3": make_boosting_case(make_table_factory(200_000), max_depth=3),
    "boosting 200k depth 10": make_boosting_case(make_table_factory(200_000), max_depth=10),
    "boosting 200k 31 leaves": make_boosting_case(make_table_factory(200_000), max_leaf_nodes=31),
    "boosting diamonds": make_boosting_case(DIAMONDS),
    "boosting Fertility": make_boosting_case(FERTILITY),
    "forest 100k": make_forest_case(
        make_table_factory(100_000), runtimes=(("Treelite", "scikit-learn"), ("ONNX Runtime", "scikit-learn"))
    ),
    "forest 1k": make_forest_case(make_table_factory(1_000), target=1),
    "forest 1M": make_forest_case(make_table_factory(1_000_000), trees=10),
    "forest 40k x 1000": make_forest_case(make_table_factory(40_000, 1000), trees=20),
    "forest 50k 5 classes": make_forest_case(make_table_factory(50_000, classes=5), trees=50),
    "forest 50k x 10 regression": make_forest_case(
        make_table_factory(50_000, 10, classes=0), trees=50, max_features="all"
    ),
    "forest 50k skewed": make_forest_case(make_table_factory(50_000, style="skewed"), trees=50),
    "forest 50k few-valued": make_forest_case(make_table_factory(50_000, style="few-valued"), trees=50),
    "forest 50k mixed": make_forest_case(make_table_factory(50_000, style="mixed"), trees=50),
    "forest 100k depth 8": make_forest_case(make_table_factory(100_000), trees=50, max_depth=8),
    "forest diamonds": make_forest_case(DIAMONDS, max_features="all"),
    "forest Fertility": make_forest_case(FERTILITY),
    "extra-trees 100k": make_forest_case(make_table_factory(100_000), kind="extra_trees"),
    "extra-trees diamonds": make_forest_case(DIAMONDS, kind="extra_trees", max_features="all"),
    "AdaBoost 100k": Case(make_table_factory(100_000), {"kind": "adaboost", "n_estimators": 50}, 100),
    "bagged trees 40k": Case(
        make_table_factory(40_000), {"kind": "bagging", "estimator": {"kind": "tree"}, "n_estimators": 20}, 10
    ),
}
