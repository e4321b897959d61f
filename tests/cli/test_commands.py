import csv
import io
import json
import os
import pty
import subprocess
from contextlib import suppress

import onnx
import pandas as pd
import pytest
from ensemblery.cli import main
from support.servers import ENSEMBLERY_EXECUTABLE, find_free_port
from typer.testing import CliRunner

# Rich markup and terminal escape sequences, which must be printed literally.
LABEL = "[red]yes[/] :smile:"
COLUMN = "size\x1b]0;title\x07\x9b2J"
TABLE = f"{COLUMN},wood,y\n" + f"1,ash,no\n2,elm,no\n8,oak,{LABEL}\n9,oak,{LABEL}\n" * 10


@pytest.fixture
def run_cli(sqlite_api, tmp_path, monkeypatch):
    """Return a function that runs a command in a directory with woods.csv, and parses the output of `--json`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ENSEMBLERY_URL", sqlite_api.url)
    (tmp_path / "woods.csv").write_text(TABLE)

    def invoke_command(command, *arguments, exit_code=0, stdin=None):
        result = CliRunner().invoke(main, [*command.split(), *arguments], input=stdin, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return json.loads(result.stdout) if "--json" in command and not exit_code else result

    return invoke_command


def run_in_terminal(*arguments):
    controller_fd, terminal_fd = pty.openpty()
    env = os.environ | {"COLUMNS": "80", "TERM": "xterm"}
    process = subprocess.Popen([ENSEMBLERY_EXECUTABLE, *arguments], stdout=terminal_fd, stderr=terminal_fd, env=env)
    output = b""
    os.close(terminal_fd)
    with (
        os.fdopen(controller_fd, "rb", 0) as terminal,
        suppress(OSError),
    ):  # Linux reports the end of a pseudo-terminal as EIO
        while chunk := terminal.read(4096):
            output += chunk
    assert process.wait() == 0, output
    return output.decode()


def test_train_accepts_kind_json_and_file_specs(run_cli, tmp_path):
    (tmp_path / "spec.json").write_text('\ufeff{"kind": "tree", "max_depth": 2}')
    for spec in ("tree --set max_depth=2", "spec.json", '{"kind":"tree","max_depth":2}'):
        model = run_cli(f"train woods.csv --target y --json --spec {spec}")
        assert (model["kind"], model["spec"]["max_depth"], model["metrics"]["accuracy"]) == ("tree", 2, 1)
    options = "--exclude wood --evaluation none --seed 7 --read delimiter=semicolon --no-wait --json"
    job = run_cli(f"train - -t y {options}", stdin=TABLE.replace(",", ";").replace("0;title", ""))
    model = run_cli(f"jobs wait {job['id']} --json")
    assert (model["kind"], len(model["features"]), model["metrics"], model["seed"]) == ("gradient_boosting", 1, None, 7)
    assert "succeeded" in run_cli("jobs cancel", job["id"]).stdout
    run_cli("jobs delete", job["id"])
    assert "There is no job" in run_cli("jobs show", job["id"], exit_code=1).output


def test_list_and_show_commands_escape_user_text(run_cli):
    dataset = run_cli("datasets upload woods.csv --json --name", "[bold]\x1b[31m")
    model = run_cli(f"train {dataset['id']} -t y --kind tree --name cli-woods --json")
    batch = run_cli("batches run cli-woods woods.csv -o scores.parquet --id wood --json")
    assert pd.read_parquet("scores.parquet").iloc[2, :2].tolist() == ["oak", LABEL]
    ids = {"datasets": dataset["id"], "jobs": model["job_id"], "models": model["id"], "batches": batch["id"]}
    output = run_cli("datasets leaderboard", dataset["id"]).output + run_cli("models members cli-woods").output
    for group, resource_id in ids.items():
        assert resource_id in [item["id"] for item in run_cli(f"{group} --json")]
        assert run_cli(f"{group} show {resource_id} --json")["id"] == resource_id
        for result in (run_cli(group), run_cli(f"{group} show {resource_id}")):
            assert resource_id in result.stdout
            output += result.output
    assert all(text in output for text in (LABEL, ascii(COLUMN)[1:-1], r"[bold]\x1b[31m"))
    assert output.replace("\n", "").isprintable()
    for group in ("batches", "models", "datasets"):
        run_cli(f"{group} delete {ids[group]}")
        assert "There is no" in run_cli(f"{group} show {ids[group]}", exit_code=1).stderr


def test_predict_export_import_and_alias_commands(run_cli, tmp_path):
    run_cli("train woods.csv -t y --kind tree --name cli-moved")
    result = run_cli("predict cli-moved - --id wood", stdin=TABLE.replace("elm", "teak"))
    assert [row["prediction"] for row in csv.DictReader(io.StringIO(result.stdout))][:3] == ["no", "no", LABEL]
    assert "Warning: Training never saw 'teak'" in result.stderr

    run_cli("export cli-moved")
    run_cli("export cli-moved -o woods.onnx")
    onnx.checker.check_model(tmp_path / "woods.onnx")
    assert run_cli("import cli-moved.ensemblery --name cli-moved --json")["version"] == 2
    assert run_cli("import - --json", stdin=run_cli("export cli-moved -o -").stdout_bytes)["kind"] == "tree"
    run_cli("aliases set cli-moved@live 1 --expect 0")
    alias = run_cli("aliases set cli-moved@live 2 --json")
    response = run_cli("predict cli-moved@live --json --set wood=oak --set", f"{COLUMN}=9")
    assert (response["model_id"], response["predictions"]) == (alias["model_id"], [LABEL])
    assert run_cli("aliases rollback cli-moved@live --json")["version"] == 1
    run_cli("aliases delete cli-moved@live")
    assert run_cli("aliases list cli-moved --json") == []


@pytest.mark.parametrize(
    ("command", "exit_code", "expected_message"),
    [
        ("train woods.csv -t yy", 1, "target: There is no column 'yy'. Did you mean 'y'?"),
        ("train missing.csv -t y", 1, "missing.csv: No such file or directory."),
        ("train woods.csv -t y --set depth=1 --set subsample=2", 1, "spec.depth: There is no such field.\n"),
        ("train woods.csv -t y --read shet=2", 1, "shet: There is no such parameter."),
        ("train woods.csv -t y --spec {kind}", 2, "Invalid JSON"),
        ("train woods.csv -t y --set depth", 2, "NAME=VALUE"),
        ("train woods.csv -t \udcff", 1, "cannot be serialized as JSON"),
        ("models --name \udcff", 2, "not valid text"),
        ("predict missing", 2, "Pass either a table"),
        ("predict missing woods.csv -o out.csv", 1, "There is no model 'missing'"),
        ("predict missing woods.csv -o out.xlsx", 1, "Use the extension .csv or .parquet."),
        ("predict missing.ensemblery woods.csv", 1, "missing.ensemblery: No such file or directory."),
        ("predict ./woods.csv woods.csv", 1, "not an Ensemblery model file"),
        ("export missing -o no/directory.onnx", 1, "no/directory.onnx: No such file or directory."),
        ("import woods.csv", 1, "not an Ensemblery model file"),
        ("aliases set woods 1", 2, "churn@production"),
    ],
)
def test_error_prints_message_and_writes_no_file(run_cli, tmp_path, command, exit_code, expected_message):
    result = run_cli(command, exit_code=exit_code)
    assert expected_message in result.stderr
    assert (result.stdout, os.listdir(tmp_path)) == ("", ["woods.csv"])


def test_connection_error_suggests_serve_command(run_cli):
    assert (
        "Start a server with `ensemblery serve`"
        in run_cli(f"models --url 127.0.0.1:{find_free_port()}", exit_code=1).stderr
    )


def test_terminal_output_has_progress_bar_and_fits_width(run_cli):
    train_output = run_in_terminal("train", "woods.csv", "--target", "y", "--kind", "tree", "--name", "cli-terminal")
    assert all(text in train_output for text in ("Training", "100%", "accuracy", LABEL))
    lines = run_in_terminal("predict", "cli-terminal", "woods.csv", "--explain").splitlines()
    assert lines[3].startswith(LABEL)
    assert "first 20 of 40 rows" in lines[-1]
    assert max(map(len, lines)) <= 80


def test_exported_file_predicts_without_server(run_cli, monkeypatch):
    run_cli("train woods.csv -t y --kind tree --name cli-exported")
    run_cli("export cli-exported")
    argument_strings = [
        "woods.csv --id wood --explain",
        "woods.csv --format csv_semicolon",
        "--set wood=oak --set COLUMN=9",
    ]
    argument_strings = [arguments.replace("COLUMN", COLUMN) for arguments in argument_strings]
    expected_outputs = [run_cli(f"predict cli-exported {arguments}").stdout for arguments in argument_strings]
    monkeypatch.setenv("ENSEMBLERY_URL", f"127.0.0.1:{find_free_port()}")
    assert [
        run_cli(f"predict cli-exported.ensemblery {arguments}").stdout for arguments in argument_strings
    ] == expected_outputs
    assert "has no column" in run_cli("predict cli-exported.ensemblery --set wood=oak -o out.csv", exit_code=1).stderr
    assert not os.path.exists("out.csv")


def test_error_messages_name_cli_flags(run_cli):
    result = run_cli("datasets upload -", stdin="day,y\n01/02/2024,a\n03/04/2024,b\n", exit_code=1)
    assert "Set `--read date_order=...` to dmy" in result.stderr


@pytest.mark.parametrize(
    ("command", "expected_name"),
    [
        ("train woods.csv -t y --target=wood", "--target"),
        ("train woods.csv -ty -twood", "--target"),
        ("train woods.csv -t y --kind tree --spec linear", "--spec"),
        ("train woods.csv -t y --wait --no-wait", "--no-wait"),
        ("train woods.csv -t y --set max_depth=1 --set max_depth=2", "max_depth"),
        ('train woods.csv -t y --spec {"kind":"tree","kind":"linear"}', "kind"),
        ("predict woods --set wood=ash --set wood=elm", "wood"),
        ("datasets upload woods.csv --read sheet=1 --read sheet=2", "sheet"),
        ("datasets upload woods.csv --read types=y:text --read types=y:category", "'y'"),
        ("models --limit 1 --limit 2", "--limit"),
        ("aliases set woods@production 1 --expect 1 --expect 2", "--expect"),
        ("keys create admin --name a --name b", "--name"),
        ("serve --port 1 --port 2", "--port"),
    ],
)
def test_repeated_scalar_option_is_usage_error(run_cli, command, expected_name):
    message = run_cli(command, exit_code=2).output
    assert expected_name in message
    assert "repeated" in message or "conflicts" in message


def test_list_options_repeat_and_values_may_look_like_flags(run_cli):
    dataset = run_cli("datasets upload woods.csv --json --json --name --name --read missing=ash --read missing=elm")
    assert (dataset["name"], dataset["columns"][1]["missing"]) == ("--name", 20)


def test_alias_requires_force_when_positive_class_changes(run_cli):
    options = "woods.csv -t y --kind tree --name cli-forced"
    assert "positive class  no" in run_cli(f"train {options} --positive-class no").stdout
    assert run_cli(f"train {options} --json --positive-class", LABEL)["positive_class"] == LABEL
    run_cli("aliases set cli-forced@production 1")
    message = run_cli("aliases set cli-forced@production 2", exit_code=1).stderr
    assert "positive class changes" in message
    assert "--force" in message
    assert run_cli("aliases set cli-forced@production 2 --force --json")["version"] == 2
