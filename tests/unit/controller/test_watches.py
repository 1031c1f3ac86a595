import asyncio
import contextlib
import json
from collections import Counter
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LocalServer

from elbowroom.api import names
from elbowroom.api.core import PartialObjectMetadata
from elbowroom.controller.watches import KopfInformer
from elbowroom.kube.informer import decoder_for
from tests.unit.controller.harness import in_event_loop
from tests.unit.kube.fakes import FakeCluster

KIND = names.SPARK_POLICY


def event(type_, uid, version="1"):
    metadata = {"name": "a", "uid": uid, "resourceVersion": version}
    return {"type": type_, "object": {"apiVersion": KIND.api_version, "kind": KIND.kind, "metadata": metadata}}


def informer_on(cluster):
    return KopfInformer(cluster, KIND, decoder_for(PartialObjectMetadata), shutdown=asyncio.Event())


@in_event_loop
async def test_a_deleted_objects_late_events_do_not_displace_its_namesake():
    informer = informer_on(FakeCluster())
    for type_, uid in [("ADDED", "old"), ("ADDED", "new"), ("MODIFIED", "old"), ("DELETED", "old")]:
        await informer.on_event(event(type_, uid))
    assert informer.get("a").metadata.uid == "new"


@pytest.mark.parametrize("status", [401, 404, 410, None])
@in_event_loop
async def test_kopf_watches_from_the_listed_version_writes_nothing_and_a_broken_watch_lists_again(status):
    cluster, requests, versions, changes = FakeCluster(), [], [], asyncio.Queue()
    group, _, version = KIND.api_version.partition("/")
    served = {
        "name": KIND.plural,
        "singularName": "",
        "kind": KIND.kind,
        "namespaced": False,
        "verbs": ["list", "watch"],
    }
    discovery = {
        "/api": {"versions": ["v1"]},
        "/api/v1": {"resources": [served | {"name": "namespaces", "kind": "Namespace"}]},
        "/apis": {
            "groups": [{"name": group, "versions": [{"version": version}], "preferredVersion": {"version": version}}]
        },
        f"/apis/{KIND.api_version}": {"resources": [served]},
    }

    async def respond(request):
        requests.append((request.method, request.headers["Authorization"]))
        if request.path in discovery:
            return web.json_response(discovery[request.path])
        if request.query["resourceVersion"] == "2":
            return web.Response(status=status)
        versions.append(request.query["resourceVersion"])
        lines = [event("ADDED", "unlisted", "2")] + ([] if status else [{"type": "ERROR", "object": {"code": 410}}])
        return web.Response(text="".join(json.dumps(line) + "\n" for line in lines))

    async def authorization():
        return {"Authorization": "Bearer made-up"}

    application = web.Application()
    application.router.add_route("*", "/{path:.*}", respond)
    async with LocalServer(application) as server:
        files = dict.fromkeys(("ssl_ca_cert", "cert_file", "key_file"))
        cluster.configuration = SimpleNamespace(host=str(server.make_url("")), verify_ssl=True, **files)
        cluster.authorization, cluster.response_counts = authorization, Counter()
        informer = informer_on(cluster)
        informer.add_listener(lambda changed, is_deleted: changes.put_nowait((changed.metadata.uid, is_deleted)))
        running = asyncio.create_task(informer.run())
        async with asyncio.timeout(30):
            seen = [await changes.get() for _ in range(3)]
        running.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await running
    assert seen == [("unlisted", False), ("unlisted", True), ("unlisted", False)]
    assert (versions, set(requests)) == (["1", "1"], {("GET", "Bearer made-up")})
