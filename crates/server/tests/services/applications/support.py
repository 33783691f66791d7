"""What the Python applications share: the server's socket, its restart, and waiting."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

SOCKET = os.environ["SERVER_SOCKET"]
URL = f"unix://{SOCKET}"
# It only keeps a failure from hanging.
TIMEOUT_SECONDS = 60


def restart_server():
    """Asks the test that runs this script to restart the server, and waits until it has."""
    print("restart the server", flush=True)
    assert input() == "restarted"


def eventually(is_done):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not is_done():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)


@contextmanager
def raises(kind):
    try:
        yield
    except kind:
        return
    raise AssertionError(f"{kind.__name__} was not raised")


@contextmanager
def worker(*arguments):
    """Runs `python -m ARGUMENTS`, which must end cleanly when it is asked to."""
    process = subprocess.Popen([sys.executable, "-m", *arguments], start_new_session=True)
    try:
        yield
        process.terminate()
        assert process.wait(TIMEOUT_SECONDS) == 0
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
