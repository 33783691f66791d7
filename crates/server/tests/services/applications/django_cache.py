"""Django's Redis cache backend, by itself and under a cached view."""

import django
from django.conf import settings
from django.core.cache import caches
from django.http import HttpResponse
from django.test import RequestFactory
from django.views.decorators.cache import cache_page
from support import URL, eventually, raises, restart_server

BACKEND = "django.core.cache.backends.redis.RedisCache"
settings.configure(
    ALLOWED_HOSTS=["testserver"],
    CACHES={
        "default": {"BACKEND": BACKEND, "LOCATION": URL},
        "pages": {"BACKEND": BACKEND, "LOCATION": f"{URL}?db=1"},
    },
)
django.setup()
cache = caches["default"]
renderings = []


@cache_page(600, cache="pages")
def view(request):
    renderings.append(request)
    return HttpResponse(f"rendering {len(renderings)}")


def visit():
    return view(RequestFactory().get("/")).content


profile = {"name": "Zoë", "photo": bytes(range(256))}
cache.set("profile", profile)
assert not cache.add("profile", "other")
assert cache.add("visits", 1, timeout=None)
assert cache.incr("visits", 10) == 11
assert cache.decr("visits") == 10
with raises(ValueError):
    cache.incr("absent")

assert cache.set_many({"a": 1, "b": [2], "c": "3"}, timeout=600) == []
cache.delete_many(["a", "absent"])
assert cache.touch("b", None)
assert cache.touch("c", 1)
assert not cache.touch("absent", 1)
assert [visit(), visit()] == [b"rendering 1"] * 2

restart_server()

assert cache.get("profile") == profile
assert cache.get_or_set("visits", 0) == 10
eventually(lambda: not cache.has_key("c"))
assert cache.get_many(["a", "b", "c"]) == {"b": [2]}

cache.clear()
assert cache.get("profile") is None
assert visit() == b"rendering 1"
caches["pages"].clear()
assert visit() == b"rendering 2"
