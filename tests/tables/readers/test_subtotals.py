"""Totals above and between the rows."""

import numpy as np
import pytest
from ensemblery.tables import ReadOptions
from ensemblery.tables.encoding.chunks import encode_file_chunks
from ensemblery.tables.readers import blocks

HEADER = ["region", "product", "units", "price", "y"]
GENERATOR = np.random.default_rng(0)
GROUPS = [
    [
        [region, f"P{index}", int(GENERATOR.integers(5, 90)), 2.5 + index, int(GENERATOR.integers(100, 900))]
        for index in range(size)
    ]
    for region, size in (("North", 6), ("South", 1), ("East", 8), ("West", 5))
]
ROWS = [row for group in GROUPS for row in group]


def format_csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [HEADER, *rows])


def make_total(region, product, rows):
    mean_price = round(sum(row[3] for row in rows) / len(rows), 2)
    return [region, product, sum(row[2] for row in rows), mean_price, sum(row[4] for row in rows)]


def add_subtotals(region, product="", groups=GROUPS):
    """Return the rows, with a total below each group. `{}` in the label `region` is the group's name."""
    return [row for group in groups for row in (*group, make_total(region.format(group[0][0]), product, group))]


REPORTS = {
    "Subtotal": add_subtotals("Subtotal"),
    "Excel's labels": [*add_subtotals("{} Total"), make_total("Grand Total", "", ROWS)],
    "German labels": add_subtotals("{} Ergebnis"),
    "label in the second column": [*add_subtotals("{}", "Total"), make_total("Total", "Total", ROWS)],
    "no label": add_subtotals(""),
    "only the group's name": add_subtotals("{}"),
    "above each group": [row for group in GROUPS for row in (make_total(group[0][0], "All", group), *group)],
    "leading total": [make_total("Total", "", ROWS), *ROWS],
    "leading total and subtotals": [make_total("All regions", "", ROWS), *add_subtotals("Total {}")],
    "leading total without a label": [make_total("", "", ROWS), *ROWS],
    "one subtotal": [*add_subtotals("Total {}", groups=GROUPS[:1]), *ROWS[6:]],
    "nested": [
        row
        for name, groups in (("A", GROUPS[:2]), ("B", GROUPS[2:]))
        for row in (*add_subtotals("Total {}", groups=groups), make_total(f"Total {name}", "", groups[0] + groups[1]))
    ],
    "stale sums": [row for group in GROUPS for row in (*group, ["Subtotal", "", 1, "", 2])],
}


@pytest.mark.parametrize("name", REPORTS)
def test_totals_are_skipped_and_reported(read_content, read_rows, name):
    content = format_csv(REPORTS[name])
    table = read_content(content)
    assert table.preview_rows(100) == read_rows(format_csv(ROWS))
    assert {warning.code for warning in table.profile.warnings} - {"footer_rows"} == {"subtotal_rows"}
    assert read_rows(content, **table.profile.reading.model_dump()) == table.preview_rows(100)


def test_total_above_the_header_is_skipped(read_rows):
    assert read_rows("Total,12\nname,n\nAnn,5\nBob,7\n") == [{"name": "Ann", "n": 5}, {"name": "Bob", "n": 7}]


@pytest.mark.parametrize("label", ["Total", "Total Wine", "Sum", "All"])
@pytest.mark.parametrize("indices", [[0], [9], range(0, 20, 3)], ids=["first", "middle", "recurring"])
def test_shop_named_like_a_total_is_kept(read_content, label, indices):
    rows = [[label, *row[1:]] if index in indices else row for index, row in enumerate(ROWS)]
    assert len(read_content(format_csv(rows))) == len(ROWS)


def test_shop_named_total_is_kept_among_subtotals(read_rows):
    groups = [[[row[0], "Total" if row[1] == "P2" else row[1], *row[2:]] for row in group] for group in GROUPS]
    rows = [row for group in groups for row in group]
    assert read_rows(format_csv(add_subtotals("Subtotal", groups=groups))) == read_rows(format_csv(rows))


def test_coincidental_sums_are_kept(read_content):
    generator = np.random.default_rng(1)
    for _ in range(20):
        shops = generator.choice(["Total", "Shell", "Esso", "BP", ""], 60)
        assert len(read_content("shop,n\n" + "".join(f"{shop},{generator.integers(4)}\n" for shop in shops))) == 60


@pytest.mark.parametrize("options", [{"subtotal_lines": "none"}, {"skip_footer": 0}, {"reader_version": 1}])
def test_options_keep_subtotals(read_content, options):
    assert len(read_content(format_csv(REPORTS["above each group"]), **options)) == len(ROWS) + len(GROUPS)


def test_scored_rows_stay_aligned_with_the_file(make_training_set, read_content, write_file, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 64)
    monkeypatch.setattr(blocks, "_BLOCK_BYTES_PER_COLUMN", 1)
    report = REPORTS["Subtotal"]
    content = format_csv(report)
    training_set = make_training_set(content)
    is_data = np.array([row[0] != "Subtotal" for row in report[:-1]])  # the last total is a footer
    values, warnings = training_set.schema.encode_file(write_file(content))
    np.testing.assert_array_equal(values[is_data], training_set.values)
    assert np.isnan(values[~is_data]).all()
    assert "subtotal_rows" in [warning.code for warning in warnings]

    options = ReadOptions(subtotal_lines=read_content(content).profile.reading.subtotal_lines)
    for keep_blank_rows, expected in ((True, values), (False, training_set.values)):
        chunks = encode_file_chunks(training_set.schema, write_file(content), options, [], (20, 5), keep_blank_rows)
        np.testing.assert_array_equal(np.concatenate([chunk.values for chunk in chunks]), expected)
