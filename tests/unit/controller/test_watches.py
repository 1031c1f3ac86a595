import asyncio
import contextlib
import json
import signal
from collections import Counter

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LocalServer
from kubernetes.aio import client

from elbowroom.api import names
from elbowroom.api.core import PartialObjectMetadata
from elbowroom.controller.watches import KopfInformer, _Transport
from elbowroom.kube.client import ApiError
from elbowroom.kube.informer import WatchBackoff, decoder_for
from tests.unit.controller.harness import in_event_loop
from tests.unit.kube.fakes import FakeClock, FakeCluster, suppressed_errors

KIND = names.SPARK_POLICY
GROUP, _, VERSION = KIND.api_version.partition("/")
SERVED = {"name": KIND.plural, "singularName": "", "kind": KIND.kind, "namespaced": False, "verbs": ["list", "watch"]}
DISCOVERY = {
    "/api": {"versions": ["v1"]},
    "/api/v1": {"resources": [SERVED | {"name": "namespaces", "kind": "Namespace"}]},
    "/apis": {
        "groups": [{"name": GROUP, "versions": [{"version": VERSION}], "preferredVersion": {"version": VERSION}}]
    },
    f"/apis/{KIND.api_version}": {"resources": [SERVED]},
}


def event(type_, uid, version="1", **metadata):
    metadata |= {"name": "a", "uid": uid, "resourceVersion": version}
    return {"type": type_, "object": {"apiVersion": KIND.api_version, "kind": KIND.kind, "metadata": metadata}}


def stream(*events):
    return web.Response(text="".join(json.dumps(each) + "\n" for each in events))


def informer_on(cluster, clock=None):
    informer = KopfInformer(cluster, KIND, decoder_for(PartialObjectMetadata), shutdown=asyncio.Event())
    informer._backoff = WatchBackoff(clock or FakeClock())
    return informer


@contextlib.asynccontextmanager
async def api_server(watch, refusals=()):
    """Gives a cluster whose server answers a watch with `watch(resource_version)`, and stays silent if that is None.

    `refusals` lists the statuses with which it answers the first discovery requests.
    """
    cluster = FakeCluster()

    async def respond(request):
        cluster.requests.append((request.method, request.headers["Authorization"]))
        if "watch" not in request.query:
            if refusals:
                return web.Response(status=refusals.pop())
            return web.json_response(DISCOVERY.get(request.path, {}))
        response = watch(request.query["resourceVersion"])
        return await asyncio.Future() if response is None else response

    async def authorization():
        return {"Authorization": "Bearer made-up"}

    application = web.Application()
    application.router.add_route("*", "/{path:.*}", respond)
    async with LocalServer(application) as server:
        cluster.configuration = client.Configuration(host=str(server.make_url("")))
        cluster.authorization, cluster.response_counts, cluster.requests = authorization, Counter(), []
        yield cluster


async def first_changes(cluster, count, clock=None):
    """Runs an informer until it has reported `count` changes. Returns each one's uid, and whether it is a deletion."""
    informer, changes = informer_on(cluster, clock), asyncio.Queue()
    informer.add_listener(lambda changed, is_deleted: changes.put_nowait((changed.metadata.uid, is_deleted)))
    running = asyncio.create_task(informer.run())
    try:
        async with asyncio.timeout(30):
            return [await changes.get() for _ in range(count)]
    finally:
        running.cancel()
        await asyncio.wait([running])


@in_event_loop
async def test_a_recreated_objects_events_wait_for_its_predecessors_deletion():
    informer, seen = informer_on(FakeCluster()), []
    informer.add_listener(lambda changed, is_deleted: seen.append((changed.metadata.resource_version, is_deleted)))
    for type_, uid, version in [
        ("ADDED", "first", "1"),
        ("ADDED", "second", "4"),
        ("ADDED", "third", "7"),
        ("MODIFIED", "first", "2"),
        ("MODIFIED", "third", "8"),
        ("MODIFIED", "second", "5"),
        ("DELETED", "first", "3"),
        ("DELETED", "second", "6"),
    ]:
        await informer.on_event(event(type_, uid, version))
    assert seen == [(version, version in "36") for version in "12345678"]
    assert informer.get("a").metadata.uid == "third"


@in_event_loop
async def test_a_deletion_that_never_arrives_is_made_up_for_by_a_list():
    def watch(version):
        if version == "1":
            return stream(event("ADDED", "old", "2"), event("ADDED", "new", "3"))
        cluster.add(KIND, event("ADDED", "new")["object"])
        return stream()

    async with api_server(watch) as cluster:
        assert await first_changes(cluster, 3) == [("old", False), ("old", True), ("new", False)]


@pytest.mark.parametrize("status", [401, 404, 410, None])
@in_event_loop
async def test_kopf_watches_from_the_listed_version_writes_nothing_and_a_broken_watch_lists_again(status, caplog):
    versions = []

    def watch(version):
        if version == "2":
            return web.Response(status=status)
        versions.append(version)
        return stream(
            event("ADDED", "unlisted", "2"), *([] if status else [{"type": "ERROR", "object": {"code": 410}}])
        )

    async with api_server(watch) as cluster:
        seen = await first_changes(cluster, 3)
    assert seen == [("unlisted", False), ("unlisted", True), ("unlisted", False)]
    assert (versions, set(cluster.requests)) == (["1", "1"], {("GET", "Bearer made-up")})
    assert not [record for record in caplog.records if record.exc_info and record.exc_info[0] is ApiError]


@pytest.mark.parametrize(
    "metadata",
    [
        {"finalizers": ["kopf.zalando.org/KopfFinalizerMarker"]},
        {"annotations": {"kopf.zalando.org/last-handled-configuration": "not JSON"}},
    ],
)
@in_event_loop
async def test_what_another_kopf_operator_left_on_an_object_is_ignored(metadata):
    events = [event(type_, "marked", "2", **metadata) for type_ in ("ADDED", "MODIFIED", "DELETED")]
    async with api_server(lambda version: stream(*events) if version == "1" else None) as cluster:
        assert await first_changes(cluster, 3) == [("marked", False), ("marked", False), ("marked", True)]
    assert {method for method, _ in cluster.requests} == {"GET"}


@pytest.mark.parametrize("method", ["PATCH", "POST", "PUT", "DELETE"])
@in_event_loop
async def test_kopfs_session_refuses_to_write(method):
    async with api_server(None) as cluster, _Transport(cluster, "1", None, None).session as session:
        with pytest.raises(RuntimeError, match=method):
            await session.request(method, cluster.configuration.host)
    assert cluster.requests == []


@in_event_loop
async def test_restarting_kopf_schedules_no_kill_of_the_process(monkeypatch):
    loop, scheduled = asyncio.get_running_loop(), []
    call_at = loop.call_at

    def record(when, callback, *arguments, **options):
        scheduled.append(callback)
        return call_at(when, callback, *arguments, **options)

    def watch(version):
        return stream(event("ADDED", "unlisted", "2")) if version == "1" else web.Response(status=410)

    monkeypatch.setattr(loop, "call_at", record)
    async with api_server(watch) as cluster:
        await first_changes(cluster, 3)  # The third comes from the restarted kopf.
    assert scheduled
    assert signal.pthread_kill not in scheduled


@in_event_loop
async def test_a_refused_discovery_request_is_retried_without_restarting_the_informer():
    def watch(version):
        return stream(event("ADDED", "unlisted", "2")) if version == "1" else None

    before = suppressed_errors("informer")
    async with api_server(watch, refusals=[410]) as cluster:
        assert await first_changes(cluster, 1) == [("unlisted", False)]
    assert suppressed_errors("informer") == before


@in_event_loop
async def test_kopf_backs_off_from_watches_that_end_at_once():
    clock, opened = FakeClock(), []

    def watch(version):
        opened.append(clock.time)
        return stream(event("MODIFIED", "first", str(int(version) + 1)))

    async with api_server(watch) as cluster:
        await first_changes(cluster, 6, clock)
    assert all(opened[number + 1] - opened[number] >= 1.25**number for number in range(5))
