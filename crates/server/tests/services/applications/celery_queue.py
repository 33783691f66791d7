"""Celery's worker runs tasks that were sent before a restart, workflows, and remote commands."""

from celery import chord, group
from celery_tasks import add, app, fail, fail_twice, total
from support import TIMEOUT_SECONDS, eventually, raises, restart_server, worker


def outcome(result):
    return result.get(timeout=TIMEOUT_SECONDS)


queued = [add.apply_async((number, 1), priority=number) for number in range(10)]

restart_server()

with worker("celery", "--app=celery_tasks", "worker", "--concurrency=2", "--hostname=tester@here"):
    assert [outcome(result) for result in queued] == list(range(1, 11))
    assert outcome((add.s(1, 2) | add.s(10) | add.s(100))()) == 113
    assert outcome(group(add.s(number, number) for number in range(5))()) == [0, 2, 4, 6, 8]
    summed = chord(add.s(number, 0) for number in range(20))(total.s())
    assert outcome(summed) == 190
    assert outcome(add.apply_async((2, 2), countdown=0.2)) == 4
    assert outcome(fail_twice.delay()) == 2
    failed = fail.delay()
    with raises(ValueError):
        outcome(failed)

    pong = [{"tester@here": {"ok": "pong"}}]
    eventually(lambda: app.control.ping(["tester@here"]) == pong)

restart_server()

assert app.AsyncResult(summed.id).result == 190
assert app.AsyncResult(failed.id).state == "FAILURE"
app.AsyncResult(summed.id).forget()
assert app.AsyncResult(summed.id).state == "PENDING"
assert app.control.purge() == 0
