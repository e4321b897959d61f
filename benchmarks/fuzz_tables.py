"""Fuzz the table readers. Each corrupted file must be read, or rejected as invalid input, within the time limit.

python -m benchmarks.fuzz_tables

A case depends only on its number, so `--first N --cases 1` repeats one, and `--keep DIRECTORY` saves those that fail.
"""

import argparse
import bz2
import contextlib
import gzip
import io
import json
import lzma
import random
import re
import sys
import tempfile
import zipfile
from collections import Counter
from functools import cache
from pathlib import Path

import pandas as pd
import psutil
from ensemblery import tables
from ensemblery.errors import InputError
from ensemblery.services.runtime.processes import WorkerProcess
from ensemblery.settings import Settings

MAX_SECONDS, MAX_BYTES = 60, 2**31
TOKENS = [
    *(bytes([byte]) for byte in b"\"',;\t|\r\n\0\xff .-+e%#[]{}:<>\\"),
    *b"null true NaN -inf 1e999 1e-999 99999999999999999999999999 0x1F 1_0 12:61 0000-00-00 9999-12-31 \\ud800".split(),
    *("\ufeff", "\u0663", "\u00b2", "\u2028", "\u20ac", "\u2212"),
    *(b"[" * 3000, b'{"a":' * 3000, b"9" * 5000, b"," * 3000, b"\n" * 3000, b"2024-02-30T25:00:00+99:99"),
]
NUMBERS = [b"0", b"-1", b"16384", b"1048576", b"4294967295", b"1e308", b"99999999999999999999"]
OPTIONS = {
    "format": ["csv", "json", "excel", "parquet"],
    "encoding": ["utf-16", "cp1252", "utf-7", "shift_jis", "idna", "unicode_escape"],
    "delimiter": [",", " ", "none", "1", "."],
    "quote": ["'", "none"],
    "sheet": ["2", "0", "\u00b2"],
    "skip_rows": [1, 50],
    "header_rows": [0, 2, 10],
    "skip_footer": [1, 50],
    "decimal": [","],
    "date_order": ["dmy"],
    "missing": [["1", "", "yes"]],
    "types": [{"when": "number"}, {"amount": "datetime"}, {"amount": "category"}, {"plan": "number"}],
}


@cache
def make_valid_files():
    frame = pd.DataFrame(
        {
            "amount": [None if row == 4 else 1234.5 * row for row in range(12)],
            "plan": ["basic", 'the "pro", plan', "Zürich"] * 4,
            "when": pd.date_range("2024-03-25 10:30", periods=12, freq="17D"),
            "paid": [True, False, False] * 4,
            "y": ["yes", "no"] * 6,
        }
    )
    frame.to_excel(workbook := io.BytesIO(), index=False)
    with zipfile.ZipFile(workbook) as archive:
        parts = {name: archive.read(name) for name in archive.namelist() if not name.startswith("docProps")}
    records = frame.to_json(orient="records", date_format="iso")
    return parts, {
        "CSV": frame.to_csv(index=False).encode(),
        "CSV with decimal commas": frame.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y").encode("cp1252"),
        "UTF-16 with tabs": frame.to_csv(sep="\t", index=False).encode("utf-16"),
        "Aligned text": frame.to_string().encode(),
        "JSON": b'{"rows": %s}' % records.encode(),
        "JSON columns": frame.to_json(date_format="iso").encode(),
        "JSON Lines": frame.to_json(orient="records", lines=True, date_format="iso").encode(),
        "Parquet": frame.to_parquet(compression=None),
    }


def corrupt_bytes(rng, content):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        index = rng.randrange(len(content) + 1)
        mutation = rng.randrange(6)
        if mutation == 0:
            content[index : index + 1] = rng.randbytes(1)
        elif mutation == 1:
            del content[index : index + rng.choice([1, 8, 100, 10_000])]
        elif mutation == 2:
            content[index:index] = content[rng.randrange(index + 1) : index][:200] * rng.choice([1, 30])
        elif mutation == 3 and (number := re.compile(rb"\d+").search(content, index)):
            content[number.start() : number.end()] = rng.choice(NUMBERS)
        else:
            token = rng.choice(TOKENS)
            content[index : index + rng.choice([0, 1, 4])] = token.encode() if isinstance(token, str) else token
    return bytes(content)


def make_zip(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def make_case(number):
    rng = random.Random(number)
    workbook, files = make_valid_files()
    kind = rng.choice([*files, "Parquet", "Workbook", "Workbook", "Compressed"])
    if kind == "Workbook":
        part = rng.choice([*workbook, *["xl/worksheets/sheet1.xml"] * 10])
        content = make_zip(workbook | {part: corrupt_bytes(rng, workbook[part])})
    elif kind == "Compressed":
        compress = rng.choice(
            [lambda data: gzip.compress(data, mtime=0), bz2.compress, lzma.compress, lambda data: make_zip({"a": data})]
        )
        content = corrupt_bytes(rng, compress(files["CSV"]))
    else:
        content = files[kind] if kind == "Parquet" and rng.random() < 0.1 else corrupt_bytes(rng, files[kind])
    names = rng.sample(sorted(OPTIONS), rng.choice([0, 0, 0, 1, 2]))
    return kind, content, {name: rng.choice(OPTIONS[name]) for name in names}


def prepare_schema(_, path):
    path.write_bytes(make_valid_files()[1]["CSV"])
    return path, tables.prepare_training_set(
        tables.read_table(path, tables.ReadOptions()), tables.ColumnRoles("y")
    ).schema


def read_case(state, content, options):
    """Read `content` as a scoring file, and as an upload that is stored, previewed and prepared for training."""
    path, schema = state
    path.write_bytes(content)
    outcome = "rejected"
    options = tables.ReadOptions(**options)
    with contextlib.suppress(InputError):
        schema.encode_file(path, options)
    with contextlib.suppress(InputError):
        table = tables.load_table(memoryview(b"".join(tables.dump_table(tables.read_table(path, options)))))
        json.dumps([table.preview_rows(100), table.profile.model_dump()], allow_nan=False, ensure_ascii=False).encode()
        outcome = "read"
        tables.prepare_training_set(table, tables.ColumnRoles(list(table.columns)[-1]))
    return outcome


def run_case(child, content, options):
    child.submit_call(read_case, content, options)
    for _ in range(MAX_SECONDS * 20):
        if child.poll_result(0.05):
            return child.receive_result()
        if psutil.Process(child.pid).memory_info().rss > MAX_BYTES:
            break
    child.kill()
    raise TimeoutError(f"The reader exceeded {MAX_SECONDS} s or {MAX_BYTES:,} bytes.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()

    counts = Counter()
    child = None
    with tempfile.TemporaryDirectory() as directory:
        for number in range(options.first, options.first + options.cases):
            if child is None or not child.is_alive:
                (
                    child := WorkerProcess(prepare_schema, Settings(), Path(directory, "case"), niceness=0)
                ).receive_result()
            kind, content, read_options = make_case(number)
            try:
                counts[run_case(child, content, read_options)] += 1
            except Exception as error:
                counts["failed"] += 1
                location = "".join(getattr(error, "frames_in_child", [""])[-1:]).strip().partition("\n")[0]
                print(f"Case {number}, {kind} with {read_options}: {error!r:.200} {location}", flush=True)
                if options.keep:
                    Path(options.keep, str(number)).write_bytes(content)
    print(f"{counts['read']:,} files were read, {counts['rejected']:,} rejected, and {counts['failed']:,} failed.")
    sys.exit(bool(counts["failed"]))


if __name__ == "__main__":
    main()
