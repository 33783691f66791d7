"""Flask-Session keeps each visitor's basket on the server."""

from flask import Flask, session
from flask_session import Session
from redis import Redis
from support import URL, eventually, restart_server

redis = Redis.from_url(URL)
app = Flask(__name__)
app.config.update(
    TESTING=True, SESSION_TYPE="redis", SESSION_REDIS=redis, PERMANENT_SESSION_LIFETIME=600
)
Session(app)


@app.post("/add/<item>")
def add(item):
    session["basket"] = [*session.get("basket", []), item]
    return session["basket"]


@app.post("/leave")
def leave():
    session.clear()
    return ""


ann = app.test_client()
bob = app.test_client()
assert ann.post("/add/tea").json == ["tea"]
assert bob.post("/add/jam").json == ["jam"]

restart_server()

assert [0 < redis.ttl(key) <= 600 for key in redis.scan_iter("session:*")] == [True, True]
assert ann.post("/add/milk").json == ["tea", "milk"]
ann.post("/leave")
assert redis.dbsize() == 1

app.config["PERMANENT_SESSION_LIFETIME"] = 1
assert bob.post("/add/bread").json == ["jam", "bread"]
eventually(lambda: redis.dbsize() == 0)
assert bob.post("/add/salt").json == ["salt"]
