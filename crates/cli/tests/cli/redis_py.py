"""Uses the server at argv[1] as a redis-py program would. argv[2] vouches for its certificate."""

import sys

import redis

host, port = sys.argv[1].split(":")
for protocol in (2, 3):
    client = redis.Redis(
        host,
        int(port),
        protocol=protocol,
        socket_timeout=60,
        ssl=True,
        ssl_ca_certs=sys.argv[2],
        ssl_certfile="client.pem",
        ssl_keyfile="client.key",
    )
    blob = bytes(range(256)) * 2000
    assert client.ping() and client.info()["role"] == "master"
    assert client.set("blob", blob) and client.get("blob") == blob
    assert client.set("blob", "x", nx=True) is None and client.delete("blob", "none") == 1

    with client.pipeline(transaction=False) as pipeline:
        for number in range(5000):
            pipeline.set(f"py:{number}", number).get(f"py:{number}")
        assert pipeline.execute()[1::2] == [b"%d" % number for number in range(5000)]
    assert len(set(client.scan_iter("py:*", count=500))) == 5000
    assert client.pipeline().incrby("py:1", 2).append("py:1", "0").execute() == [3, 2]

    with client.pipeline() as pipeline:
        pipeline.watch("py:1")
        client.set("py:1", 0)
        pipeline.multi()
        try:
            pipeline.incr("py:1").execute()
            sys.exit("the watch saw nothing")
        except redis.WatchError:
            pass

    assert client.hset("hash", mapping={"a": 1, "b": 2}) == 2
    assert client.hgetall("hash") == {b"a": b"1", b"b": b"2"}
    assert client.zadd("zset", {"a": 0.1}) == 1 and client.zscore("zset", "a") == 0.1
    assert client.delete("hash", "zset") == 2
