"""What a server on loopback receives from a client with each kind of kubeconfig."""

import json
import os
import pty
import ssl
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import TestServer as LocalServer

from elbowroom.cli.cluster import KubectlOptions, _connect_and_run
from elbowroom.errors import InputError
from elbowroom.kube.client import connect
from elbowroom.kube.kubeconfig import load_configuration, proxy_for
from tests.unit.controller.harness import in_event_loop

AUTHORITY = trustme.CA()
PLUGIN = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./plugin"}


def write_kubeconfigs(directory, user, server="https://127.0.0.1:1", **cluster):
    """Puts the cluster and the user in files in different directories, and returns the search path."""
    cluster = {"server": server, "certificate-authority": "ca.crt"} | cluster
    context = {"contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}], "current-context": "a"}
    files = {
        directory / "cluster/config": {"clusters": [{"name": "a", "cluster": cluster}]} | context,
        directory / "config": {"users": [{"name": "a", "user": user}]},
    }
    for path, content in files.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(content))
    AUTHORITY.cert_pem.write_to_path(directory / "cluster/ca.crt")
    return os.pathsep.join(map(str, files))


def write_plugin(directory, status, before=""):
    """`status` is a Python expression."""
    (path := directory / "plugin").write_text(
        f"#!{sys.executable} -IS\nimport json, os, sys\n{before}\nprint(json.dumps({{'status': {status}}}))"
    )
    path.chmod(0o755)


async def received(directory, user, requests=1, run=_connect_and_run):
    """Each request's headers, and the name in its client certificate."""
    seen = []

    async def respond(request):
        certificate = request.transport.get_extra_info("peercert") or {}
        seen.append((request.headers, certificate.get("subjectAltName")))
        return web.json_response({})

    async def call(session):
        for _ in range(requests):
            await session.client.get("/version")

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.verify_mode = ssl.CERT_OPTIONAL
    AUTHORITY.issue_cert("127.0.0.1").configure_cert(tls)
    AUTHORITY.configure_trust(tls)
    (application := web.Application()).router.add_get("/version", respond)
    await (server := LocalServer(application)).start_server(ssl=tls)
    async with server:
        options = KubectlOptions(kubeconfig=write_kubeconfigs(directory, user, str(server.make_url(""))))
        await run(options, call, read_only=True)
    return seen


@in_event_loop
async def test_the_cli_accepts_compressed_responses_and_the_servers_do_not(tmp_path, monkeypatch):
    async def as_server(options, *_, **__):
        monkeypatch.setenv("KUBECONFIG", options.kubeconfig)
        async with connect() as cluster:
            await cluster.get("/version")

    ((of_cli, _),) = await received(tmp_path, {"token": "t"})
    ((of_server, _),) = await received(tmp_path, {"token": "t"}, run=as_server)
    assert "gzip" in of_cli["Accept-Encoding"]
    assert of_server["Accept-Encoding"] == "identity"


@in_event_loop
async def test_impersonation_is_sent(tmp_path):
    user = {"token": "t", "as": "ann", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x.io/y": ["1", "2"]}}
    ((headers, _),) = await received(tmp_path, user)
    sent = [headers.getall(f"Impersonate-{name}") for name in ("User", "Uid", "Group", "Extra-x.io%2Fy")]
    assert (sent, headers["Authorization"]) == ([["ann"], ["7"], ["a", "b"], ["1", "2"]], "Bearer t")


@pytest.mark.parametrize(
    ("user", "authorization"),
    [
        ({"tokenFile": "token"}, "Bearer from-file"),
        ({"tokenFile": "token", "token": "old"}, "Bearer from-file"),
        ({"token": "t", "exec": PLUGIN}, "Bearer t"),
        ({"token": "t", "exec": None, "client-certificate": ""}, "Bearer t"),
        (None, None),
    ],
)
@in_event_loop
async def test_the_credentials_are_those_that_kubectl_sends(tmp_path, user, authorization):
    (tmp_path / "token").write_text("from-file\n")
    ((headers, _),) = await received(tmp_path, user)
    assert headers.get("Authorization") == authorization


@in_event_loop
async def test_an_error_repeats_no_secret(tmp_path):
    user = {"auth-provider": {"name": "oidc", "config": {"refresh-token": "hunter2"}}}
    with pytest.raises(InputError, match="client-id") as error:
        await load_configuration(None, write_kubeconfigs(tmp_path, user))
    assert "hunter2" not in str(error.value)


@in_event_loop
async def test_a_file_with_only_comments_is_skipped(tmp_path):
    (empty := tmp_path / "empty").write_text("# No clusters yet.\n")
    configuration, _ = await load_configuration(None, f"{empty}{os.pathsep}{write_kubeconfigs(tmp_path, {})}")
    assert configuration.host == "https://127.0.0.1:1"


@pytest.mark.parametrize("source", ["files", "plugin"])
@in_event_loop
async def test_a_client_certificate_is_found_relative_to_the_users_own_file(tmp_path, source):
    leaf = AUTHORITY.issue_cert("ann.example")
    leaf.cert_chain_pems[0].write_to_path(tmp_path / "a.crt")
    leaf.private_key_pem.write_to_path(tmp_path / "a.key")
    pems = {
        "clientCertificateData": (tmp_path / "a.crt").read_text(),
        "clientKeyData": (tmp_path / "a.key").read_text(),
    }
    write_plugin(tmp_path, repr(pems))
    user = {"exec": PLUGIN} if source == "plugin" else {"client-certificate": "a.crt", "client-key": "a.key"}
    ((_, names),) = await received(tmp_path, user)
    assert names == (("DNS", "ann.example"),)


@pytest.mark.parametrize(("seconds", "tokens"), [(-1, 3), (240, 1)])
@in_event_loop
async def test_a_plugin_runs_again_only_when_its_token_has_expired(tmp_path, seconds, tokens):
    expiry = (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()
    write_plugin(tmp_path, f"{{'token': os.urandom(8).hex(), 'expirationTimestamp': '{expiry}'}}")
    assert len({headers["Authorization"] for headers, _ in await received(tmp_path, {"exec": PLUGIN}, 3)}) == tokens


@in_event_loop
async def test_a_plugin_gets_its_environment_and_the_cluster(tmp_path):
    server = "json.loads(os.environ['KUBERNETES_EXEC_INFO'])['spec']['cluster']['server']"
    write_plugin(tmp_path, f"{{'token': os.environ['TEAM'] + {server}[:5]}}")
    plugin = PLUGIN | {"provideClusterInfo": True, "env": [{"name": "TEAM", "value": "data-"}]}
    ((headers, _),) = await received(tmp_path, {"exec": plugin})
    assert headers["Authorization"] == "Bearer data-https"


def test_a_plugin_prompts_on_the_terminal_although_the_output_is_piped(tmp_path):
    write_plugin(tmp_path, "{'token': input()}", before="print('Code?', file=sys.stderr)")
    kubeconfig = write_kubeconfigs(tmp_path, {"exec": PLUGIN | {"interactiveMode": "Always"}})
    program = (
        "import asyncio, sys; from elbowroom.kube.kubeconfig import load_configuration;"
        "print(asyncio.run(load_configuration(None, sys.argv[1]))[0].api_key['BearerToken'])"
    )
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb") as stdin:  # noqa: PTH123
        keys.write(b"1234\n")
        done = subprocess.run([sys.executable, "-c", program, kubeconfig], stdin=stdin, capture_output=True, check=True)
    assert (done.stdout, done.stderr) == (b"Bearer 1234\n", b"Code?\n")


@pytest.mark.parametrize(
    ("changes", "before", "message"),
    [
        ({}, "sys.exit(3)", "failed with exit status 3"),
        ({}, "", "printed no ExecCredential"),
        (
            {"command": "./absent", "installHint": "Install\nit"},
            "",
            "cannot be run: No such file or directory. Install it",
        ),
    ],
)
@in_event_loop
async def test_a_plugins_failure_is_one_line(tmp_path, changes, before, message):
    write_plugin(tmp_path, "{}", before)
    with pytest.raises(InputError, match=message):
        await load_configuration(None, write_kubeconfigs(tmp_path, {"exec": PLUGIN | changes}))


@pytest.mark.parametrize(
    ("server", "no_proxy", "is_proxied"),
    [
        ("https://10.1.2.3:6443", "example.org, 10.0.0.0/8", False),
        ("https://11.1.2.3:6443", "10.0.0.0/8", True),
        ("https://[fd00::1]", "fd00::/8", False),
        ("https://api.example.org", "*.example.org", False),
        ("https://127.0.0.1:6443", "", False),
    ],
)
def test_the_proxy_is_chosen_as_go_chooses_it(server, no_proxy, is_proxied):
    proxy = proxy_for(server, {"https_proxy": "proxy.example:3128", "NO_PROXY": no_proxy})
    assert proxy == ("http://proxy.example:3128" if is_proxied else None)
