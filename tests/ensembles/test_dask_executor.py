"""Fits on a real Dask scheduler with two workers produce the same models as local fits."""

import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import distributed
import pytest
import yaml
from ensemblery.ensembles.core.context import FitContext
from ensemblery.ensembles.dask_executor import connect_cluster
from ensemblery.ensembles.serialization import model_file
from ensemblery.errors import InputError
from support.learning import (
    LEAF_SPECS,
    LINEAR_SPEC,
    SPECS_BY_KIND,
    make_mixed_dataset,
    make_training_data,
    resolve_spec_for_data,
)
from support.servers import LONG_RUNNING_JOB, ManagedProcess, Server, find_free_port, get_json_body, wait_until

FOREST = {"kind": "random_forest", "n_estimators": 30}
SPECS = [
    FOREST,
    {**FOREST, "max_levels": 2, "class_weight": {"0": 0}},
    {"kind": "bagging", "estimator": LEAF_SPECS["gradient_boosting"], "n_estimators": 4, "max_features": 0.8},
    {"kind": "stacking", "estimators": [LEAF_SPECS["extra_trees"], LINEAR_SPEC], "cv": 2, "final_estimator": FOREST},
    {"kind": "adaboost", "n_estimators": 5},
    SPECS_BY_KIND["search"],
]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    address = f"tcp://127.0.0.1:{find_free_port()}"
    working_directory = tmp_path_factory.mktemp("dask")
    dashboard_options = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start_dask_process(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *dashboard_options]
            return stack.enter_context(ManagedProcess(command, "", cwd=working_directory))

        def start_worker():
            return start_dask_process("worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny")

        scheduler = start_dask_process("scheduler", "--host", address)
        workers = [start_worker(), start_worker()]
        client = stack.enter_context(distributed.Client(address, timeout=120, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        yield SimpleNamespace(address=address, client=client, scheduler=scheduler, workers=workers)


@pytest.fixture(autouse=True)
def long_connect_timeout(monkeypatch):
    """On a busy machine the default timeout can expire, and the fit would then run locally."""
    monkeypatch.setattr("ensemblery.ensembles.dask_executor.CONNECT_TIMEOUT_SECONDS", 120)


def has_active_tasks(cluster):
    return any(cluster.client.run(lambda dask_worker: len(dask_worker.active_keys)).values())


def serialize_result(result):
    return model_file.dump_document(
        {"model": result.model, "importances": result.importances, "details": result.details}
    )


def serialize_out_of_bag(result):
    return [stage.predictions.tobytes() for stage in result.predict_out_of_bag()] if result.predict_out_of_bag else []


@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_cluster_model_is_byte_identical_to_local_model(cluster, spec):
    progress = []
    local_data = make_mixed_dataset(400, 3)
    remote_data = make_mixed_dataset(400, 3)
    with connect_cluster(FitContext(5, 1, progress.append), cluster.address) as context:
        assert context.max_concurrent_tasks == 4
        remote = context.fit(resolve_spec_for_data(spec, remote_data), remote_data)
    local = FitContext(5, 2).fit(resolve_spec_for_data(spec, local_data), local_data)
    assert serialize_result(remote) == serialize_result(local)
    assert sum(progress) == pytest.approx(1)
    assert serialize_out_of_bag(remote) == serialize_out_of_bag(local)


def test_both_workers_run_tasks_and_receive_table_once(cluster):
    data = make_mixed_dataset(400, 2)
    spec = resolve_spec_for_data({"kind": "bagging", "estimator": LINEAR_SPEC, "n_estimators": 12}, data)
    with (
        connect_cluster(FitContext(), cluster.address) as context,
        distributed.get_task_stream(cluster.client) as tasks,
    ):
        context.fit(spec, data)
        wait_until(lambda: len(cluster.client.has_what()) == 2)
        keys_by_worker = cluster.client.has_what().values()
    assert len({task["worker"] for task in tasks.data}) == 2
    assert [sum(key.startswith("FeatureMatrix") for key in keys) for keys in keys_by_worker] == [1, 1]


def test_input_error_on_worker_propagates(cluster):
    data = make_training_data(range(50), [1e100, -1e100] * 25)
    spec = resolve_spec_for_data({"kind": "gradient_boosting", "n_estimators": 500, "learning_rate": 10}, data)
    with connect_cluster(FitContext(), cluster.address) as context, pytest.raises(InputError, match="diverged"):
        context.fit(spec, data)


def test_unreachable_scheduler_falls_back_to_local_training(monkeypatch, caplog):
    monkeypatch.setattr("ensemblery.ensembles.dask_executor.CONNECT_TIMEOUT_SECONDS", 0.2)
    with connect_cluster(FitContext(), f"tcp://127.0.0.1:{find_free_port()}") as context:
        assert context == FitContext()
    assert "cannot be reached" in caplog.text


def test_cancelled_job_releases_cluster(cluster, tmp_path):
    with Server(f"sqlite:///{tmp_path}/db", dask_scheduler=cluster.address) as server:
        job = get_json_body(server.submit(**LONG_RUNNING_JOB))
        wait_until(lambda: has_active_tasks(cluster) and server.get(f"/v1/jobs/{job['id']}")["progress"] > 0.03)
        get_json_body(server.http.post(f"/v1/jobs/{job['id']}/cancel"))
        wait_until(lambda: not has_active_tasks(cluster) and not any(cluster.client.has_what().values()), timeout=20)
        assert server.train(spec=FOREST)["metrics"]["accuracy"] > 0.9


@contextmanager
def pause_workers(cluster, addresses):
    """Lower the workers' memory limit until Dask's memory monitor pauses them."""

    def set_memory_limit(limit, dask_worker):
        dask_worker.memory_manager.memory_limit = limit
        dask_worker.memory_manager.memory_spill_fraction = False

    def wait_for_status(status):
        wait_until(lambda: {cluster.client.scheduler_info()["workers"][key]["status"] for key in addresses} == {status})

    cluster.client.run(set_memory_limit, 1, workers=addresses)
    try:
        wait_for_status("paused")
        yield
    finally:
        cluster.client.run(set_memory_limit, 2**40, workers=addresses)
        wait_for_status("running")


@contextmanager
def freeze_process(managed_process):
    managed_process.process.suspend()
    try:
        yield
    finally:
        managed_process.process.resume()


def assert_fit_matches_local_fit(context):
    data = make_mixed_dataset(400, 2)
    spec = resolve_spec_for_data(FOREST, data)
    assert serialize_result(context.fit(spec, data)) == serialize_result(FitContext().fit(spec, data))


def wait_until_released(cluster):
    """Wait until no worker holds a task or any data."""
    wait_until(lambda: not any(cluster.client.run(lambda dask_worker: len(dask_worker.state.tasks)).values()), 20)


@pytest.mark.parametrize("paused_count", [1, 2])
def test_fit_avoids_paused_workers(cluster, paused_count, caplog):
    with (
        connect_cluster(FitContext(), cluster.address) as context,
        pause_workers(cluster, sorted(cluster.client.nthreads())[:paused_count]),
    ):
        assert_fit_matches_local_fit(context)
    assert ("runs locally" in caplog.text) == (paused_count == 2)
    wait_until_released(cluster)


def test_task_queued_on_worker_that_pauses_moves_to_another(cluster, caplog):
    first_worker, second_worker = sorted(cluster.client.nthreads())
    event = distributed.Event(client=cluster.client)
    blocker = cluster.client.submit(lambda name: distributed.Event(name).wait(), event.name, workers=[first_worker])
    wait_until(lambda: has_active_tasks(cluster))
    with ExitStack() as stack:

        def pause_once_queued(_):
            if not event.is_set() and len(cluster.client.processing()[first_worker]) == 2:
                stack.enter_context(pause_workers(cluster, [first_worker]))
                event.set()

        context = stack.enter_context(connect_cluster(FitContext(on_progress=pause_once_queued), cluster.address))
        table = make_mixed_dataset(50, 2).table
        assert context.run_task(lambda _: distributed.get_worker().address, table) == second_worker
    assert f"{first_worker} is paused" in caplog.text
    blocker.release()
    wait_until_released(cluster)


def test_started_task_finishes_on_paused_worker(cluster, caplog):
    first_worker = min(cluster.client.nthreads())
    event = distributed.Event(client=cluster.client)
    event_name = event.name
    paused_poll_count = 0

    def wait_for_event(_):
        distributed.Event(event_name).wait()
        return distributed.get_worker().address

    with ExitStack() as stack:

        def pause_once_started(_):
            nonlocal paused_poll_count
            if paused_poll_count == 3:
                event.set()
            elif has_active_tasks(cluster):
                if not paused_poll_count:
                    stack.enter_context(pause_workers(cluster, [first_worker]))
                paused_poll_count += 1

        context = stack.enter_context(connect_cluster(FitContext(on_progress=pause_once_started), cluster.address))
        assert context.run_task(wait_for_event, make_mixed_dataset(50, 2).table) == first_worker
    assert "will be retried" not in caplog.text


@pytest.mark.parametrize("role", ["worker", "scheduler"])
def test_fit_survives_frozen_process(cluster, role, monkeypatch, caplog):
    monkeypatch.setattr("ensemblery.ensembles.dask_executor.HEARTBEAT_TIMEOUT_SECONDS", 2)
    with ExitStack() as stack, connect_cluster(FitContext(), cluster.address) as context:
        stack.enter_context(freeze_process(cluster.scheduler if role == "scheduler" else cluster.workers[0]))
        assert_fit_matches_local_fit(context)
    assert "is unresponsive" in caplog.text
    wait_until_released(cluster)


def test_fit_can_be_cancelled_while_workers_are_frozen(cluster, caplog):
    class StoppedError(Exception):
        pass

    def cancel_fit(_):
        raise StoppedError

    with (
        freeze_process(cluster.workers[0]),
        freeze_process(cluster.workers[1]),
        connect_cluster(FitContext(on_progress=cancel_fit), cluster.address) as context,
        pytest.raises(StoppedError),
    ):
        assert_fit_matches_local_fit(context)
    assert "runs locally" not in caplog.text
    wait_until_released(cluster)


def test_compose_file_shares_no_volume_with_dask():
    services = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())["services"]
    volumes = {
        name: {mount.split(":")[0] for mount in service.get("volumes", ())} for name, service in services.items()
    }
    dask_volumes = volumes.pop("dask-worker") | volumes.pop("dask-scheduler")
    assert dask_volumes == {"dask-kernels"}
    assert dask_volumes.isdisjoint(set().union(*volumes.values()))


@pytest.mark.parametrize("remaining_worker_count", [1, 0])
def test_fit_survives_worker_loss(cluster, remaining_worker_count, caplog):
    data = make_mixed_dataset(3000, 2)
    progress = []
    member = {"kind": "gradient_boosting", "n_estimators": 3000, "max_depth": 4}
    spec = resolve_spec_for_data({"kind": "bagging", "estimator": member, "n_estimators": 3}, data)
    worker_to_kill = cluster.workers.pop()

    def kill_worker_on_first_progress(fraction):
        progress.append(fraction)
        if len(progress) == 1:  # the first call is from a task that waits for a free worker
            wait_until(lambda: all(cluster.client.processing().values()))
            worker_to_kill.process.kill()

    with connect_cluster(FitContext(on_progress=kill_worker_on_first_progress), cluster.address) as context:
        remote = context.fit(spec, data)
    assert len(cluster.client.nthreads()) == remaining_worker_count
    assert "will be retried" in caplog.text
    assert serialize_result(remote) == serialize_result(FitContext(thread_count=2).fit(spec, data))
    assert sum(progress) == pytest.approx(1)
