import asyncio
from contextlib import ExitStack

from ensemblery.db.rows import JobRow
from ensemblery.services.jobs import jobs
from ensemblery.services.runtime.job_watcher import JobWatcher
from sqlalchemy import delete, event, update


def insert_job(database, job_id):
    with database.begin_write() as session:
        session.add(JobRow(id=job_id, dataset_id="iris", request={}, plan={"warnings": []}))
    return jobs.get_job(database, job_id=job_id)


def execute_statement(database, statement):
    with database.begin_write() as session:
        session.execute(statement)


def test_one_query_serves_all_subscribers(database):
    job = insert_job(database, "job_0123456789abcdef")
    statements = []

    async def run_scenario():
        watcher = JobWatcher(database)
        with ExitStack() as stack:
            subscriptions = [stack.enter_context(watcher.subscribe(job, is_stream=False)) for _ in range(1000)]
            execute_statement(database, update(JobRow).values(status="cancelled"))
            event.listen(database.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
            poll_task = asyncio.create_task(watcher.poll_jobs())
            for subscription in subscriptions:
                await subscription.updated.wait()
            poll_task.cancel()
        assert {subscription.job["status"] for subscription in subscriptions} == {"cancelled"}

    asyncio.run(asyncio.wait_for(run_scenario(), 60))
    assert sum("jobs.request" in statement for statement in statements) == 1


def test_progress_wakes_only_streams_and_deletion_ends_all_subscriptions(database):
    job = insert_job(database, "job_0123456789abcdef")

    async def run_scenario():
        watcher = JobWatcher(database)
        poll_task = asyncio.create_task(watcher.poll_jobs())
        with watcher.subscribe(job, is_stream=True) as stream, watcher.subscribe(job, is_stream=False) as long_poll:
            execute_statement(database, update(JobRow).values(status="running", progress=0.3))
            await stream.updated.wait()
            assert stream.job["progress"] == long_poll.job["progress"] == 0.3
            assert not long_poll.updated.is_set()
            execute_statement(database, delete(JobRow))
            await long_poll.updated.wait()
            assert (stream.is_deleted, long_poll.is_deleted) == (True, True)
        poll_task.cancel()

    asyncio.run(asyncio.wait_for(run_scenario(), 60))
