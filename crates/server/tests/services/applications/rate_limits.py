"""Each strategy of `limits` admits exactly its limit, however many threads ask."""

import time
from concurrent.futures import ThreadPoolExecutor

from limits import parse, storage, strategies
from support import SOCKET, eventually, restart_server

store = storage.storage_from_string(f"redis+unix://{SOCKET}")
limiters = {name: strategy(store) for name, strategy in strategies.STRATEGIES.items()}
assert len(limiters) == 3
assert store.check()
daily = parse("20/day")

for name, limiter in limiters.items():
    with ThreadPoolExecutor(4) as threads:
        hits = [threads.submit(limiter.hit, daily, name, "ann") for _ in range(50)]
    assert sum(hit.result() for hit in hits) == 20, name
    assert limiter.hit(daily, name, "bob", cost=15), name

restart_server()

for name, limiter in limiters.items():
    assert not limiter.test(daily, name, "ann"), name
    window = limiter.get_window_stats(daily, name, "bob")
    assert window.remaining == 5, name
    assert window.reset_time > time.time(), name
    limiter.clear(daily, name, "ann")
    assert limiter.hit(daily, name, "ann"), name

brief = parse("1/second")
for name, limiter in limiters.items():
    assert limiter.hit(brief, name), name
eventually(lambda: all(limiter.test(brief, name) for name, limiter in limiters.items()))

assert store.reset() >= 6
assert all(limiter.test(daily, name, "bob", cost=20) for name, limiter in limiters.items())
