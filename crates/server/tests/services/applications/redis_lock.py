"""redis-py's lock has one owner at a time."""

from concurrent.futures import ThreadPoolExecutor

from redis import Redis
from redis.exceptions import LockNotOwnedError
from support import TIMEOUT_SECONDS, URL, raises, restart_server

redis = Redis.from_url(URL)


def add_one(_):
    with redis.lock("counter:lock", timeout=600, sleep=0.001, blocking_timeout=TIMEOUT_SECONDS):
        redis.set("counter", int(redis.get("counter") or 0) + 1)


with ThreadPoolExecutor(4) as threads:
    list(threads.map(add_one, range(100)))

held = redis.lock("door", timeout=600)
assert held.acquire(blocking=False)
assert held.extend(600)

restart_server()

assert redis.get("counter") == b"100"
assert held.owned()
assert 600 < redis.ttl("door") <= 1200
assert not redis.lock("door").acquire(blocking=False)
assert held.reacquire()
assert 0 < redis.ttl("door") <= 600
held.release()

# A lock that has run out goes to the next in line, and its old owner cannot release it.
brief = redis.lock("door", timeout=0.1)
assert brief.acquire(blocking=False)
successor = redis.lock("door")
assert successor.acquire(blocking_timeout=TIMEOUT_SECONDS)
with raises(LockNotOwnedError):
    brief.release()
assert successor.owned()
