"""The default evaluation detects entity and time structure, and an explicit one overrides it."""

import numpy as np
import pandas as pd
import pytest
from support.servers import get_json_body

FOREST = {"kind": "random_forest", "n_estimators": 20}
BOOSTING = {"kind": "gradient_boosting", "n_estimators": 60}
DETECTION_CODES = {"grouped_evaluation", "time_ordered_evaluation", "shuffled_evaluation"}


def make_features(generator, row_count):
    return pd.DataFrame(generator.normal(size=(row_count, 4)).round(3)).add_prefix("x")


def make_panel(id_column, id_format="C{:03}"):
    """Return 6 similar rows for each of 100 entities. Labels are random, so accuracy on new entities is 0.5."""
    generator = np.random.default_rng(0)
    entities = generator.permutation(np.repeat(np.arange(100), 6))
    features = make_features(generator, 100).to_numpy()[entities] + 0.02 * make_features(generator, len(entities))
    labels = np.where(entities % 2, "stay", "leave")
    return features.round(3).assign(**{id_column: [id_format.format(entity) for entity in entities]}, y=labels)


def make_bookings(daily_trend, day_count=600):
    """Return 3 rows a day in time order."""
    generator = np.random.default_rng(1)
    days = np.repeat(np.arange(day_count), 3)
    features = make_features(generator, len(days))
    dates = pd.Timestamp("2022-01-01") + pd.to_timedelta(days, "D")
    prices = 100 + 10 * features.x0 + daily_trend * days + generator.normal(scale=4, size=len(days))
    return features.assign(date=dates.strftime("%Y-%m-%d"), y=prices.round(2))


def train_model(api, table, spec=FOREST, **fields):
    return api.train(api.upload(table.to_csv(index=False))["id"], "y", spec=spec, **fields)


def get_detection_warnings(model):
    return [(warning["code"], warning["column"]) for warning in model["warnings"] if warning["code"] in DETECTION_CODES]


@pytest.mark.parametrize(
    ("id_column", "id_format", "fields"),
    [
        ("customer_id", "C{:03}", {}),
        ("patient", "{}", {"spec": BOOSTING}),
        ("customer_id", "C{:03}", {"exclude": ["customer_id"]}),
        ("column_9", "C{:03}", {"evaluation": {"method": "auto"}}),
        ("column_9", "{}", {}),
    ],
)
def test_detected_entities_are_grouped_in_every_split(sqlite_api, id_column, id_format, fields):
    model = train_model(sqlite_api, make_panel(id_column, id_format), **fields)
    assert get_detection_warnings(model) == [("grouped_evaluation", id_column)]
    assert model["metrics"]["group"] == model["evaluation"]["group"] == id_column
    assert model["metrics"]["accuracy"] < 0.7
    assert id_column not in model["features"]


def test_explicit_method_keeps_shuffled_splits(sqlite_api):
    model = train_model(sqlite_api, make_panel("customer_id"), evaluation={"method": "cv"})
    assert get_detection_warnings(model) == [("shuffled_evaluation", "customer_id")]
    assert "group" not in model["metrics"]
    assert model["metrics"]["accuracy"] > 0.9
    assert "customer_id" in model["features"]


def test_method_none_skips_detection(sqlite_api):
    model = train_model(sqlite_api, make_panel("customer_id"), evaluation={"method": "none"})
    assert get_detection_warnings(model) == []
    assert "customer_id" in model["features"]


@pytest.mark.parametrize(("column", "effect"), [("shop_id", 3), ("column_9", 3), ("customer_id", 0)])
def test_repeating_category_stays_feature(sqlite_api, column, effect):
    generator = np.random.default_rng(2)
    features = make_features(generator, 1200)
    codes = generator.integers(40, size=1200)
    target = features.x0 + effect * generator.normal(size=40)[codes] + generator.normal(scale=0.5, size=1200)
    model = train_model(sqlite_api, features.assign(**{column: [f"S{code}" for code in codes]}, y=target.round(2)))
    assert get_detection_warnings(model) == []
    assert column in model["features"]


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_metrics_and_intervals_hold_in_next_period(sqlite_api, is_shuffled):
    table = make_bookings(daily_trend=0.2, day_count=690)
    past, future = table[:1800], table[1800:]
    model = train_model(sqlite_api, past.sample(frac=1, random_state=0) if is_shuffled else past, BOOSTING)
    assert get_detection_warnings(model) == [("time_ordered_evaluation", "date")]
    assert model["metrics"]["time"] == "date"

    reply = sqlite_api.predict(model["id"], future.drop(columns="y").to_dict("records"), coverage=0.9)
    future_rmse = np.sqrt(np.mean((reply["predictions"] - future.y) ** 2))
    assert model["metrics"]["rmse"] == pytest.approx(future_rmse, rel=0.3)
    low, high = np.array(reply["intervals"]).T
    assert np.mean((low <= future.y) & (future.y <= high)) > 0.8


@pytest.mark.parametrize(("column", "daily_trend"), [("date", 0), ("birth_date", 0.2)])
def test_birth_date_or_date_without_drift_is_not_detected(sqlite_api, column, daily_trend):
    model = train_model(sqlite_api, make_bookings(daily_trend).rename(columns={"date": column}))
    assert get_detection_warnings(model) == []
    assert model["metrics"]["method"] == "oob"


def test_regression_loss_overrides_inferred_class_codes(sqlite_api):
    table = make_features(np.random.default_rng(3), 100).assign(y=np.arange(100) % 5)
    dataset_id = sqlite_api.upload(table.to_csv(index=False))["id"]
    for spec, expected in ((BOOSTING, "classification"), (BOOSTING | {"loss": "poisson"}, "regression")):
        job = get_json_body(sqlite_api.submit(dataset_id, "y", spec=spec))
        assert job["task"] == sqlite_api.wait_for_model(job)["task"] == expected
