"""A small table with every column type."""

import numpy as np

SHOP_READ_OPTIONS = {"types": {"item": "category", "town": "category"}}


def make_shop_dataset(row_count=400, class_count=0, seed=0, item_count=300):
    """Return number, date and low- to high-cardinality category columns with missing values, and the target `y`."""
    generator = np.random.default_rng(seed)
    size = generator.normal(size=row_count)
    day = generator.integers(900, size=row_count)
    wood, town, item = (generator.permutation(row_count) % category_count for category_count in (3, 90, item_count))
    score = size + (wood == 1) + np.sin(town) + np.cos(item) + (day % 7 > 4)
    columns = {
        "size": size,
        "count": generator.integers(5, size=row_count),
        "wood": np.array(["ash", "Red oak", "tilleul à café"])[wood],
        "town": [f"town {code}" for code in town],
        "item": [f"item {code}" for code in item],
        "sold": (np.datetime64("2021-01-01") + day).astype(str),
    }
    table = {
        name: np.where(generator.random(row_count) < 0.04, None, cells).tolist() for name, cells in columns.items()
    }
    ranks = score.argsort().argsort()
    return table | {
        "y": [f"class {rank * class_count // row_count}" for rank in ranks] if class_count else np.exp(score / 3)
    }


def columns_to_rows(columns):
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
