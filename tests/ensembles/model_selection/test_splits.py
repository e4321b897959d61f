import numpy as np
import pytest
from ensemblery.ensembles.model_selection.splits import make_folds, make_holdout_split
from support.learning import make_training_data


def make_data(target, class_count=0, **fields):
    return make_training_data(np.zeros(len(target)), target, class_count, **fields)


def make_random_data(seed):
    generator = np.random.default_rng(seed)
    row_count = generator.integers(1, 80)
    class_count = generator.choice([0, 2, 5])
    groups = generator.integers(generator.integers(1, 30), size=row_count) * 7 if seed % 2 else None
    times = generator.integers(generator.integers(1, 30), size=row_count).astype(float) if seed % 4 > 1 else None
    return make_data(
        generator.integers(class_count or 9, size=row_count), class_count, groups=groups, times=times
    ), generator


def test_training_and_test_sets_are_disjoint_in_rows_groups_and_time():
    split_count = 0
    for seed in range(400):
        data, generator = make_random_data(seed)
        folds = make_folds(data, generator.integers(2, 7), generator)
        holdout = make_holdout_split(data, generator.uniform(0.01, 0.99), generator)
        for train_indices, test_indices in [*folds, holdout] if holdout else folds:
            split_count += 1
            for indices in (train_indices, test_indices):
                assert len(indices)
                assert (np.diff(indices) > 0).all()
            assert not set(train_indices) & set(test_indices)
            if data.groups is not None:
                assert not set(data.groups[train_indices]) & set(data.groups[test_indices])
            if data.times is not None:
                assert data.times[train_indices].max() < data.times[test_indices].min()
        tested_indices = sorted(index for _, test_indices in folds for index in test_indices)
        assert len(set(tested_indices)) == len(tested_indices)
        if folds and data.times is None:
            assert tested_indices == list(range(len(data)))
    assert split_count > 1000


def test_folds_are_shuffled_and_stratified():
    data = make_data([0] * 90 + [1] * 10, 2)
    for _, test_indices in make_folds(data, 5, np.random.default_rng(0)):
        assert np.bincount(data.class_indices[test_indices]).tolist() == [18, 2]
        assert len(set(np.diff(test_indices[:18]))) > 1


def test_holdout_is_stratified_and_keeps_training_row_of_every_class():
    data = make_data([0] * 80 + [1] * 19 + [2], 3)
    _, test_indices = make_holdout_split(data, 0.2, np.random.default_rng(0))
    assert np.bincount(data.class_indices[test_indices], minlength=3).tolist() == [16, 4, 0]
    train_indices, _ = make_holdout_split(data, 0.99, np.random.default_rng(0))
    assert set(data.class_indices[train_indices]) == {0, 1, 2}


def test_groups_with_rare_class_are_spread_over_folds():
    groups = np.repeat(np.arange(50), 10)
    data = make_data(np.isin(np.arange(500), [3, 13, 23, 33, 43]), 2, groups=groups)
    folds = make_folds(data, 5, np.random.default_rng(0))
    assert [data.class_indices[test_indices].sum() for _, test_indices in folds] == [1] * 5


def test_holdout_of_uneven_groups_has_requested_fraction():
    groups = np.repeat(np.arange(60), np.arange(1, 61))
    data = make_data(np.zeros(len(groups)), groups=groups)
    _, test_indices = make_holdout_split(data, 0.2, np.random.default_rng(0))
    assert len(test_indices) / len(data) == pytest.approx(0.2, abs=0.02)


def test_time_folds_expand_forward_in_any_row_order():
    times = np.random.default_rng(0).permutation(60).astype(float)
    splits = make_folds(make_data(times, times=times), 5, np.random.default_rng(0))
    actual = [
        (len(train_indices), times[test_indices].min(), len(test_indices)) for train_indices, test_indices in splits
    ]
    assert actual == [(start, start, 10) for start in (10, 20, 30, 40, 50)]


def test_groups_that_span_all_times_can_be_split():
    data = make_data(np.zeros(120), groups=np.tile(np.arange(6), 20), times=np.repeat(np.arange(20.0), 6))
    assert len(make_folds(data, 4, np.random.default_rng(0))) == 4


@pytest.mark.parametrize(
    "data", [make_data([1]), make_data([1, 2, 3], groups=np.zeros(3, np.int64)), make_data([1, 2, 3], times=np.ones(3))]
)
def test_single_row_group_or_time_gives_no_split(data):
    assert make_folds(data, 5, np.random.default_rng(0)) == []
    assert make_holdout_split(data, 0.2, np.random.default_rng(0)) is None
