"""The jobs that RQ's worker runs."""

import time

from rq import get_current_job


def record(name):
    get_current_job().connection.rpush("order", name)
    return name.upper()


def fail_twice():
    attempt = get_current_job().connection.incr("attempts")
    if attempt <= 2:
        raise RuntimeError("not yet")
    return attempt


def fail():
    raise ValueError("out of tea")


def hang():
    get_current_job().connection.set("hanging", 1)
    time.sleep(600)
