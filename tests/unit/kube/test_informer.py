"""What a cache makes of lists, where a real API server would have to be made to forget its history."""

import asyncio
import json
import time
from types import SimpleNamespace

from elbowroom.api import names
from elbowroom.api.core import PartialObjectMetadata
from elbowroom.controller.polling import PollBudget
from elbowroom.kube import informer as caches
from elbowroom.kube.informer import Informer, decoder_for
from elbowroom.kube.serving import status_routes
from elbowroom.kube.state import ClusterState


class Lists:
    def __init__(self, *lists):
        self._lists = iter(lists)

    async def find(self, path, **query):
        items = [{"metadata": {"name": name, "uid": uid}} for name, uid in next(self._lists).items()]
        return json.dumps({"metadata": {"resourceVersion": "1"}, "items": items}).encode()


def test_what_went_or_was_made_again_between_two_lists_is_told_as_gone():
    cache, told = Informer(Lists({"a": "1", "b": "2"}, {"a": "3"}), names.POD, decoder_for(PartialObjectMetadata)), []
    asyncio.run(cache.fill())
    cache.listen(lambda record, is_gone: told.append((record.metadata.uid, is_gone)))
    asyncio.run(cache.fill())
    assert told == [("1", True), ("3", False), ("2", True)]


def test_the_pace_slows_only_on_a_large_cluster():
    small, large = PollBudget(running=30, followed=80), PollBudget(running=500, followed=2000)
    assert [(one.for_attempt(is_running=True), one.kept_tasks) for one in (small, large)] == [(1, 3000), (5, 200)]


def test_the_probes_follow_the_lists_and_the_watches_silence(monkeypatch):
    def probes():
        return [asyncio.run(route.handler(None)).status for route in status_routes(state)[:2]]

    state = ClusterState(Lists(*[{}] * 20), "elbowroom")
    assert probes() == [200, 503]
    for cache in state.caches:
        asyncio.run(cache.fill())
    assert probes() == [200, 200]
    monkeypatch.setattr(caches, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 181))
    assert probes() == [503, 200]
