import numpy as np
import pytest
from ensemblery.analysis.drift import FIRST_VALUE_BIN, MISSING_BIN, UNSEEN_BIN, DriftProfile
from ensemblery.errors import InputError

CATEGORY_COUNTS = np.array([0, 0, 0, 0, 0, 4, 3000])


def make_rows(generator, row_count):
    """Return columns: normal, heavy-tailed with NaN, rare flag, saturated, constant, low and high cardinality."""
    values = np.column_stack(
        [
            generator.normal(size=row_count),
            np.where(generator.random(row_count) < 0.1, np.nan, generator.standard_cauchy(row_count)),
            generator.random(row_count) < 0.03,
            np.minimum(generator.exponential(20, row_count), 1),
            np.full(row_count, 7),
            generator.choice(4, row_count, p=[0.6, 0.3, 0.09, 0.01]),
            np.minimum(generator.zipf(1.3, row_count), 3000) - 1,
        ]
    )
    return values.astype(np.float64)


def make_profile_and_rows(seed, training_count, recent_count):
    """Return a profile, and recent rows in which categories that training lacks have the unseen code."""
    generator = np.random.default_rng(seed)
    training = make_rows(generator, training_count)
    recent_rows = make_rows(generator, recent_count)
    for feature in np.flatnonzero(CATEGORY_COUNTS):
        recent_rows[~np.isin(recent_rows[:, feature], training[:, feature]), feature] = CATEGORY_COUNTS[feature]
    return DriftProfile.from_values(training, CATEGORY_COUNTS), recent_rows


def compute_statuses(profile, values):
    return profile.compute_drift(profile.compute_bin_counts(values))[1]


def find_bin_naively(profile, feature, value):
    if np.isnan(value):
        return MISSING_BIN
    if not profile.value_ranges[0, feature] <= value <= profile.value_ranges[1, feature]:
        return UNSEEN_BIN
    edges = profile.bin_edges[feature].tolist()
    if CATEGORY_COUNTS[feature]:
        return FIRST_VALUE_BIN + (edges.index(value) + 1 if value in edges else 0)
    return FIRST_VALUE_BIN + sum(value >= edge for edge in edges)


def test_bin_counts_match_naive_loop():
    profile, recent_rows = make_profile_and_rows(0, 300, 500)
    recent_rows[:20, 5] = 4
    expected = np.zeros_like(profile.training_counts)
    for (_, feature), value in np.ndenumerate(recent_rows):
        expected[feature, find_bin_naively(profile, feature, value)] += 1
    assert (profile.compute_bin_counts(recent_rows) == expected).all()
    assert (profile.training_counts.sum(1) == 300).all()
    assert not profile.compute_bin_counts(recent_rows[:0]).any()


def test_large_sorted_batch_is_sampled_without_bias():
    profile, recent_rows = make_profile_and_rows(1, 50_000, 200_000)
    counts = profile.compute_bin_counts(np.sort(recent_rows, axis=0))
    assert counts.sum(1) == pytest.approx(200_000)
    assert counts[1, MISSING_BIN] / 200_000 == pytest.approx(0.1, abs=0.015)
    assert set(profile.compute_drift(counts)[1]) == {"stable"}


@pytest.mark.parametrize(("training_count", "recent_count"), [(60, 60), (100, 5000), (5000, 60), (2000, 2000)])
def test_training_distribution_rarely_raises_false_alarm(training_count, recent_count):
    samples = [make_profile_and_rows(seed, training_count, recent_count) for seed in range(100)]
    alarm_count = sum(set(compute_statuses(profile, recent_rows)) != {"stable"} for profile, recent_rows in samples)
    assert alarm_count <= 1


@pytest.mark.parametrize(
    ("feature", "change_column"),
    [
        (0, lambda column, is_changed: column + 0.7),
        (0, lambda column, is_changed: column * 1000),
        (0, lambda column, is_changed: np.where(is_changed, np.nan, column)),
        (1, lambda column, is_changed: np.nan_to_num(column)),
        (2, lambda column, is_changed: np.where(is_changed, 1, column)),
        (3, lambda column, is_changed: np.where(is_changed, 0.5, column)),
        (4, lambda column, is_changed: column + is_changed),
        (5, lambda column, is_changed: 3 - column),
        (5, lambda column, is_changed: np.where(is_changed, 4, column)),
        (6, lambda column, is_changed: np.where(is_changed, 3000, column)),
    ],
)
def test_drift_is_detected_only_in_changed_column(feature, change_column):
    profile, recent_rows = make_profile_and_rows(3, 3000, 1000)
    recent_rows[:, feature] = change_column(recent_rows[:, feature], np.arange(1000) < 350)
    expected = ["drifted" if index == feature else "stable" for index in range(len(CATEGORY_COUNTS))]
    assert compute_statuses(profile, recent_rows) == expected
    assert set(compute_statuses(profile, recent_rows[:10])) == {"too_few_rows"}


def test_constant_and_empty_columns_have_profile():
    values = np.array([[np.nan, 1.0, np.nan], [np.nan, np.nan, 0.0]])
    category_counts = np.array([0, 0, 1])
    profile = DriftProfile.from_dict(DriftProfile.from_values(values, category_counts).to_dict(), category_counts)
    assert profile.compute_bin_counts(np.array([[5.0, 1.0, 1.0]]))[:, UNSEEN_BIN].tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    "corrupt_profile",
    [
        lambda stored: None,
        lambda stored: stored | {"cuts": stored["cuts"][1:]},
        lambda stored: stored | {"cuts": stored["cuts"] + 4},
        lambda stored: stored | {"cuts": stored["cuts"] * np.nan},
        lambda stored: stored | {"cuts": np.ones_like(stored["cuts"])},
        lambda stored: stored | {"cuts": stored["cuts"][:, ::-1]},
        lambda stored: stored | {"counts": -stored["counts"]},
        lambda stored: stored | {"bounds": "none"},
    ],
)
def test_invalid_stored_profile_is_rejected(corrupt_profile):
    stored = DriftProfile.from_values(make_rows(np.random.default_rng(4), 200), CATEGORY_COUNTS).to_dict()
    with pytest.raises(InputError):
        DriftProfile.from_dict(corrupt_profile(stored), CATEGORY_COUNTS)
