"""Short runs of the stress tests in `benchmarks/`. They exit with an error on any loss or failed request."""

import re
import subprocess
import sys

from support.servers import PROJECT_ROOT


def run_benchmark(module, *options):
    command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, options)]
    result = subprocess.run(command, cwd=PROJECT_ROOT, capture_output=True, text=True, timeout=500)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_random_kills_lose_no_data(postgres):
    output = run_benchmark(
        "crashes", "--kills", 3, "--rows", 1500, "--lease", 1, "--database-url", postgres.create_database()
    )
    assert output.count("| The ") == 3


def test_mixed_load_has_no_5xx():
    assert "| 5xx responses, by the server's count | 0 |" in run_benchmark("load", "--seconds", 2, "--rows", 1000)


def test_corrupted_files_are_read_or_rejected():
    read_count, rejected_count = re.match(
        r"(\d+) files were read, (\d+) rejected", run_benchmark("fuzz_tables", "--cases", 150)
    ).groups()
    assert min(int(read_count), int(rejected_count)) > 10


def test_fuzzed_requests_get_documented_responses():
    output = run_benchmark("fuzz_api", "--examples", 1, "--phases", "fuzzing")
    assert output.count("No issues found") == 2
