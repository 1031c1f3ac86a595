"""How an informer handles repeated lists and failing watches, which a healthy API server rarely causes."""

import asyncio
import json
import time
from itertools import pairwise
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LocalServer
from kubernetes.aio import client

from elbowroom.api import names
from elbowroom.api.core import PartialObjectMetadata
from elbowroom.kube import informer as informer_module
from elbowroom.kube.client import KubeClient
from elbowroom.kube.informer import Informer, WatchBackoff, decoder_for
from elbowroom.kube.serving import status_routes
from elbowroom.kube.state import ClusterState
from tests.unit.kube.fakes import FakeClock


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


def watch_gaps(respond, count=12):
    """Runs an informer for `count` watches. Returns the seconds between them, and the number of lists."""
    clock, watches, lists = FakeClock(), [], []

    async def follow():
        async def answer(request):
            if "watch" not in request.query:
                lists.append(clock.time)
                return web.json_response({"metadata": {"resourceVersion": "1"}, "items": []})
            watches.append(clock.time)
            if len(watches) == count:
                running.cancel()
            return respond(clock)

        (application := web.Application()).router.add_get("/{path:.*}", answer)
        async with (
            LocalServer(application) as server,
            client.ApiClient(client.Configuration(host=str(server.make_url("")))) as api,
        ):
            informer = Informer(KubeClient(api), names.POD, decoder_for(PartialObjectMetadata))
            informer._backoff = WatchBackoff(clock)
            await asyncio.wait([running := asyncio.create_task(informer.run())])

    asyncio.run(follow())
    return [later - earlier for earlier, later in pairwise(watches)], len(lists)


def stream(*events):
    return web.Response(text="".join(json.dumps({"type": type_, "object": body}) + "\n" for type_, body in events))


BOOKMARK = "BOOKMARK", {"metadata": {"resourceVersion": "2"}}


@pytest.mark.parametrize(
    ("events", "lists"),
    [([], 1), ([BOOKMARK], 1), ([("ERROR", {"code": 410})], 12), ([BOOKMARK, ("ERROR", {"code": 500})], 12)],
)
def test_watches_that_end_at_once_are_retried_ever_more_slowly(events, lists):
    gaps, listed = watch_gaps(lambda _: stream(*events))
    assert all(gap >= 0.99 * 1.25**number for number, gap in enumerate(gaps))
    assert listed == lists


def test_a_watch_that_lasted_is_renewed_at_once():
    def respond(clock):
        clock.time += 60
        return stream()

    assert watch_gaps(respond, 3) == ([60, 60], 1)


@pytest.mark.parametrize(
    "respond",
    [
        lambda _: web.Response(status=429, headers={"Retry-After": "40"}),
        lambda _: stream(("ERROR", {"code": 429, "details": {"retryAfterSeconds": 40}})),
    ],
)
def test_a_throttled_watch_waits_for_retry_after_and_does_not_list_again(respond):
    gaps, listed = watch_gaps(respond, 3)
    assert (min(gaps) >= 40, listed) == (True, 1)


def test_only_the_first_page_of_the_first_list_may_be_old():
    queries = []

    class Pages:
        async def find(self, path, **query):
            queries.append(query.keys() - {"limit"})
            if len(queries) == 5:
                raise asyncio.CancelledError
            metadata = {"resourceVersion": "7", "continue": "" if "continue" in query else "next"}
            return json.dumps({"metadata": metadata, "items": []}).encode()

        async def watch(self, path, seconds, **query):
            yield b'{"type": "ERROR", "object": {"code": 410}}'

    informer = Informer(Pages(), names.POD, decoder_for(PartialObjectMetadata))
    informer._backoff = WatchBackoff(FakeClock())
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(informer.run())
    assert queries == [{"resourceVersion", "resourceVersionMatch"}, {"continue"}, set(), {"continue"}, set()]
