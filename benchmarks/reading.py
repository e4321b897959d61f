"""Time and peak memory of reading a CSV file, against bare readers, and the time to encode request rows.

    python -m benchmarks.reading                 every shape but the gigabyte
    python -m benchmarks.reading gigabyte mixed  only those

Our time includes parsing, type inference, profiling and serialising; the peers only parse and infer. Each reader runs
in a separate process, after a warm-up on a small file. Times are the best of three runs. Memory is the growth of
the process's peak during the first run, as a multiple of the file's size.
"""

import argparse
import tempfile
import timeit
from collections.abc import Callable
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from ensemblery import tables
from pyarrow import csv

from .measurement import get_peak_megabytes, measure_best_seconds, run_in_subprocess

SHAPES = {  # rows, columns, kind
    "tiny": (150, 5, "decimals"),
    "wide": (1_000, 2_000, "decimals"),
    "million": (1_000_000, 29, "decimals"),
    "full-precision": (1_000_000, 29, "doubles"),
    "digits": (2_000_000, 50, "digits"),
    "mixed": (1_000_000, 20, "mixed"),
    "german": (1_000_000, 10, "german"),
    "gigabyte": (4_000_000, 29, "decimals"),
}


def generate_column(kind: str, column_index: int, rows: int, rng: np.random.Generator) -> Any:
    if kind == "doubles":
        return rng.normal(size=rows)
    if kind == "digits":
        return rng.integers(10, size=rows)
    if kind == "german":
        return pc.replace_substring(pa.array(rng.normal(0, 500, rows).round(2)).cast(pa.string()), ".", ",")
    if kind == "decimals" or column_index % 5 == 4:
        return rng.normal(size=rows).round(6)
    if column_index == 0:
        return pc.binary_join_element_wise("C", pa.array(rng.permutation(rows)).cast(pa.string()), "-")
    if column_index % 5 == 1:
        return pa.array(["north", "south", "east", "west", "far away"]).take(rng.integers(5, size=rows))
    if column_index % 5 == 2:
        return pa.array(rng.integers(10_000, 20_000, rows).astype("datetime64[D]"))
    return pa.array(rng.integers(10_000, size=rows), mask=rng.random(rows) < 0.1)


def write_file(path: Path, rows: int, columns: int, kind: str) -> None:
    rng = np.random.default_rng(0)
    table = pa.table(
        {f"x{column_index}": generate_column(kind, column_index, rows, rng) for column_index in range(columns)}
    )
    csv.write_csv(table, path, csv.WriteOptions(delimiter=";" if kind == "german" else ",", quoting_style="none"))


def make_reader(name: str, has_decimal_comma: bool) -> Callable[[Path], object]:
    delimiter, decimal = (";", ",") if has_decimal_comma else (",", ".")
    if name == "ours":
        return lambda path: sum(map(len, tables.dump_table(tables.read_table(path))))
    if name == "pyarrow":
        options = csv.ParseOptions(delimiter=delimiter), csv.ConvertOptions(decimal_point=decimal)
        return lambda path: csv.read_csv(path, None, *options)
    import pandas as pd

    return lambda path: pd.read_csv(path, sep=delimiter, decimal=decimal)


def measure_reader(name: str, has_decimal_comma: bool, path: Path, small: Path) -> tuple[float, float]:
    read = make_reader(name, has_decimal_comma)
    read(small)
    initial_megabytes = get_peak_megabytes(reset=True)
    first = measure_best_seconds(lambda: read(path), 0)
    growth = (get_peak_megabytes() - initial_megabytes) * 2**20
    return min(first, measure_best_seconds(lambda: read(path), 3 * first)), growth


def time_files(shapes: list[str]) -> None:
    names = ["ours", "pyarrow", *(["pandas"] if find_spec("pandas") else [])]
    print(f"{'file':16}{'MB':>8}", *(f"{name + ' s':>10}{'memory':>8}" for name in names), " ours/fastest")
    for shape in shapes:
        rows, columns, kind = SHAPES[shape]
        with tempfile.TemporaryDirectory() as directory:
            path, small = Path(directory, "table.csv"), Path(directory, "small.csv")
            run_in_subprocess(write_file, path, rows, columns, kind)
            write_file(small, 100, 5, kind)
            size = path.stat().st_size
            results = [run_in_subprocess(measure_reader, name, kind == "german", path, small) for name in names]
        cells = (f"{seconds:10.4f}" + (f"{peak / size:7.1f}x" if size > 1e7 else " " * 8) for seconds, peak in results)
        ratio = results[0][0] / min(seconds for seconds, _ in results[1:])
        print(f"{shape:16}{size / 1e6:8.1f}", *cells, f"{ratio:12.2f}x", flush=True)


def time_rows() -> None:
    for kind, columns in (("decimals", 28), ("mixed", 20)):
        rng = np.random.default_rng(0)
        table = tables.read_frame({f"x{index}": generate_column(kind, index, 100_000, rng) for index in range(columns)})
        encode, rows = tables.prepare_features(table)[1].encode_rows, table.preview_rows(100_000)
        names = {"encode": encode, "rows": rows, "single_rows": cycle([row] for row in rows[:100])}
        one_row_seconds = min(timeit.repeat("encode(next(single_rows))", number=2000, repeat=5, globals=names)) / 2000
        batch_seconds = min(timeit.repeat("encode(rows)", number=1, repeat=3, globals=names))
        one_row_us = one_row_seconds * 1e6
        print(f"{columns} columns, {kind}: one row {one_row_us:.1f} µs, 100,000 rows {batch_seconds * 1e3:.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shapes", nargs="*", help=f"any of: {', '.join(SHAPES)}, rows")
    selected = parser.parse_args().shapes or [*(shape for shape in SHAPES if shape != "gigabyte"), "rows"]
    if files := [shape for shape in selected if shape != "rows"]:
        time_files(files)
    if "rows" in selected:
        time_rows()
