import asyncio
import ssl
import time

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LocalServer

from elbowroom.analysis.interference.usage import WHOLE_NODE, UsageMetric
from elbowroom.kube.certificates import TlsSecretData, rotate
from elbowroom.kube.client import TLS_BUFFER_BYTES, SmallBufferConnector
from elbowroom.kube.kubelet import decode_cadvisor

MACHINE = 'machine_cpu_cores{boot_id="b"} 8\nmachine_memory_bytes{boot_id="b"} 3.2e+10\n'


def line(name, value, cgroup, pod="", seconds=100, **labels):
    labels |= {"id": cgroup, "namespace": "spark" if pod else "", "pod": pod}
    listed = ",".join(f'{label}="{text}"' for label, text in sorted(labels.items()))
    return f"container_{name}{{{listed}}} {value} {seconds * 1000}\n"


def decode(*lines):
    return decode_cadvisor("".join([*lines, MACHINE]).encode())


def test_a_pod_is_not_counted_again_for_its_containers():
    usage = decode(
        line("cpu_usage_seconds_total", 90, "/"),
        line("cpu_usage_seconds_total", 50, "/kubepods"),
        line("cpu_usage_seconds_total", 30, "/kubepods/pod1", "etl"),
        line("cpu_usage_seconds_total", 29, "/kubepods/pod1/container", "etl"),
    )
    assert {user: meters[UsageMetric.CPU].values for user, meters in usage.users.items()} == {
        WHOLE_NODE: [90],
        "spark/etl": [30],
    }
    assert (usage.cores, usage.memory_bytes) == (8, 32e9)


def test_reads_and_writes_of_every_disk_add_up():
    names = ("fs_reads_bytes_total", "fs_writes_bytes_total")
    usage = decode(*(line(name, "1e+06", "/pod1", "etl", device=disk) for name in names for disk in "ab"))
    assert usage.users["spark/etl"][UsageMetric.DISK].values == [4e6]


def test_a_pod_on_the_hosts_network_is_not_charged_with_the_nodes_traffic():
    shown = [
        ("/", "", "eth0"),
        ("/", "", "cni0"),
        ("/p1", "agent", "eth0"),
        ("/p1", "agent", "cni0"),
        ("/p2", "etl", "eth0"),
    ]
    usage = decode(
        *(line("network_receive_bytes_total", 5, cgroup, pod, interface=link) for cgroup, pod, link in shown)
    )
    assert set(usage.users) == {WHOLE_NODE, "spark/etl"}


def test_a_counter_that_restarts_gives_no_negative_rate_and_a_repeated_reading_counts_once():
    usage = decode()
    for seconds, value in [(100, 50), (110, 60), (120, 2), (130, 9), (130, 9)]:
        usage.extend(decode(line("cpu_usage_seconds_total", value, "/pod1", "etl", seconds)))
    assert usage.users["spark/etl"][UsageMetric.CPU].values == [2, 9]


@pytest.mark.parametrize("reply", [b"", b"<html>", b"\xff" * 100, MACHINE.replace(" 8", " 0").encode()])
def test_other_replies_are_refused(reply):
    with pytest.raises(ValueError, match="machine"):
        decode_cadvisor(reply)


def test_a_kubelet_connection_has_a_small_buffer_reads_a_large_body_and_leaves_other_connections_alone(tmp_path):
    secret, body = rotate(TlsSecretData(), "127.0.0.1", 3600, time.time(), is_trusted=False), b"x" * 2**20
    (tmp_path / "pair.pem").write_bytes(secret.certificate + secret.key)
    serving, trusting = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.create_default_context(cadata=secret.trusted.decode()),
    )
    serving.load_cert_chain(tmp_path / "pair.pem")

    async def respond(_):
        return web.Response(body=body)

    async def buffer_size(connector_class):
        (application := web.Application()).router.add_get("/", respond)
        await (server := LocalServer(application)).start_server(ssl=serving)
        async with server, aiohttp.ClientSession(connector=connector_class(ssl=trusting)) as session:
            response = await session.get(server.make_url("/"))
            protocol = response.connection.transport._ssl_protocol
            assert await response.read() == body
            return len(protocol.get_buffer(-1))

    assert asyncio.run(buffer_size(SmallBufferConnector)) == TLS_BUFFER_BYTES
    assert asyncio.run(buffer_size(aiohttp.TCPConnector)) > TLS_BUFFER_BYTES
