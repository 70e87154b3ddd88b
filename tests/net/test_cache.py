"""The cache of downloads, apart from any store."""

import threading
import time

import pytest

from etdi.net.cache import FetchCache, Unavailable


def down():
    raise Unavailable("it is down")


def test_an_answer_outlasts_a_failure_only_for_its_grace_period(monkeypatch):
    cache, start = FetchCache(), time.time()

    def at(seconds, fetch):
        monkeypatch.setattr(time, "time", lambda: start + seconds)
        return cache.get("name", "the list", fetch, every=100, grace=50)

    assert [at(0, lambda: "old"), at(99, lambda: "new"), at(145, down)] == ["old"] * 3
    with pytest.raises(Unavailable, match="as it is down, and the last answer is past its grace period"):
        at(151, lambda: "new")  # too soon after the failure to try again
    assert at(156, lambda: "new") == "new"


def test_a_fresh_answer_does_not_wait_for_another_threads_fetch():
    cache, fetching, done = FetchCache(retry_seconds=0), threading.Event(), threading.Event()
    cache.get("keys", "it", lambda: "old", 1000, 0)

    def slow():
        fetching.set()
        done.wait(60)
        return "new"

    thread = threading.Thread(target=lambda: cache.get("keys", "it", slow, 1000, 0, early=True))
    thread.start()
    fetching.wait()
    meanwhile = cache.get("keys", "it", down, 1000, 0)
    done.set()
    thread.join()
    assert (meanwhile, cache.get("keys", "it", down, 1000, 0)) == ("old", "new")
