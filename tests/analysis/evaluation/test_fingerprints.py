import numpy as np
from ensemblery.analysis.evaluation.fingerprints import Fingerprints


def test_rows_match_in_any_order_and_after_rounding():
    values = np.random.default_rng(0).normal(size=(60_000, 4))
    values[::7, 1] = np.nan
    values[::5, 2] = 0
    fingerprints = Fingerprints.from_rows(np.asfortranarray(values[:50_000, :3]), values[:50_000, 3])
    perturbed = -(0 - values[::-1] * (1 + 1e-15))  # also turns 0.0 into -0.0, and flips the sign of NaN
    is_match, is_significant = fingerprints.match_rows(perturbed[:, :3], perturbed[:, 3])
    assert is_significant
    assert is_match.tolist() == [False] * 10_000 + [True] * 50_000


def test_chance_matches_of_low_cardinality_rows_are_not_significant():
    training_rows, new_rows = np.random.default_rng(0).integers(3, size=(2, 1000, 7)).astype(float)
    fingerprints = Fingerprints.from_rows(training_rows[:, 1:], training_rows[:, 0])
    is_match, is_significant = fingerprints.match_rows(new_rows[:, 1:], new_rows[:, 0])
    assert is_match.mean() > 0.3
    assert not is_significant
    assert fingerprints.match_rows(training_rows[:300, 1:], training_rows[:300, 0])[1]


def test_duplicates_within_group_do_not_count_as_chance_matches():
    groups = np.arange(600) // 6
    values = np.random.default_rng(0).normal(size=(100, 2))[groups]
    _, is_significant = Fingerprints.from_rows(values, values[:, 0], groups).match_rows(values[:30], values[:30, 0])
    assert is_significant
