"""RQ's worker runs jobs that were queued before a restart, and jobs that arrive while it waits."""

from datetime import timedelta

import rq_jobs
from redis import Redis
from rq import Queue, Retry, Worker
from rq.command import send_stop_job_command
from support import TIMEOUT_SECONDS, URL, eventually, restart_server, worker

redis = Redis.from_url(URL)
urgent = Queue("urgent", connection=redis)
usual = Queue("usual", connection=redis)

first = usual.enqueue(rq_jobs.record, "first")
dependent = urgent.enqueue(rq_jobs.record, "dependent", depends_on=first)
usual.enqueue(rq_jobs.record, "front", at_front=True)
urgent.enqueue(rq_jobs.record, "urgent")
usual.enqueue(rq_jobs.record, "cancelled").cancel()
retried = usual.enqueue(rq_jobs.fail_twice, retry=Retry(max=2))
failed = usual.enqueue(rq_jobs.fail)

restart_server()

with worker("rq.cli", "worker", "--url", URL, "--with-scheduler", "urgent", "usual"):
    eventually(lambda: retried.is_finished and failed.is_failed)
    assert redis.lrange("order", 0, -1) == [b"urgent", b"front", b"first", b"dependent"]
    assert [sorted(each.queue_names()) for each in Worker.all(redis)] == [["urgent", "usual"]]

    scheduled = usual.enqueue_in(timedelta(seconds=1), rq_jobs.record, "scheduled")
    assert scheduled.latest_result(timeout=TIMEOUT_SECONDS).return_value == "SCHEDULED"

    # The command reaches the worker by publish and subscribe.
    hanging = usual.enqueue(rq_jobs.hang)
    eventually(lambda: redis.exists("hanging"))
    send_stop_job_command(redis, hanging.id)
    eventually(lambda: hanging.is_stopped)

restart_server()

assert dependent.return_value() == "DEPENDENT"
assert retried.return_value() == 3
assert "ValueError: out of tea" in failed.latest_result().exc_string
assert set(usual.failed_job_registry.get_job_ids()) == {failed.id, hanging.id}
assert urgent.finished_job_registry.count == 2
assert [usual.count, urgent.count, Worker.count(redis)] == [0, 0, 0]
