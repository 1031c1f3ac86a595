"""How an informer handles repeated lists, which a real API server needs only after it has compacted its history."""

import asyncio
import json
import time
from types import SimpleNamespace

from elbowroom.api import names
from elbowroom.api.core import PartialObjectMetadata
from elbowroom.kube import informer as informer_module
from elbowroom.kube.informer import Informer, decoder_for
from elbowroom.kube.serving import status_routes
from elbowroom.kube.state import ClusterState


class Lists:
    def __init__(self, *lists):
        self._lists = iter(lists)

    async def find(self, path, **query):
        items = [{"metadata": {"name": name, "uid": uid}} for name, uid in next(self._lists).items()]
        return json.dumps({"metadata": {"resourceVersion": "1"}, "items": items}).encode()


def test_an_object_deleted_or_recreated_between_two_lists_is_reported_deleted():
    informer, changes = (
        Informer(Lists({"a": "1", "b": "2"}, {"a": "3"}), names.POD, decoder_for(PartialObjectMetadata)),
        [],
    )
    asyncio.run(informer.fill())
    informer.add_listener(lambda record, is_deleted: changes.append((record.metadata.uid, is_deleted)))
    asyncio.run(informer.fill())
    assert changes == [("1", True), ("3", False), ("2", True)]


def test_the_probes_follow_the_lists_and_the_watches_silence(monkeypatch):
    def probes():
        return [asyncio.run(route.handler(None)).status for route in status_routes(state)[:2]]

    state = ClusterState(Lists(*[{}] * 20), "elbowroom")
    assert probes() == [200, 503]
    for informer in state.informers:
        asyncio.run(informer.fill())
    assert probes() == [200, 200]
    monkeypatch.setattr(informer_module, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 181))
    assert probes() == [503, 200]
