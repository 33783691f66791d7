"""The tasks that Celery's worker runs. The server is both the broker and the result backend."""

from celery import Celery
from support import SOCKET

app = Celery(
    broker=f"redis+socket://{SOCKET}", backend=f"redis+socket://{SOCKET}?virtual_host=1"
)
app.conf.task_acks_late = True


@app.task
def add(left, right):
    return left + right


@app.task
def total(numbers):
    return sum(numbers)


@app.task(bind=True)
def fail_twice(task):
    if task.request.retries < 2:
        raise task.retry(countdown=0.1)
    return task.request.retries


@app.task
def fail():
    raise ValueError("out of tea")
