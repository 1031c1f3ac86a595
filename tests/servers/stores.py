"""Object stores on loopback. Each yields the URL of its bucket "logs", and a function that uploads to it."""

import base64
import json
import os
import sys
from contextlib import contextmanager
from urllib.parse import quote
from urllib.request import Request, urlopen

import botocore.session
import fsspec
from azure.storage.blob import ContainerClient

from tests.servers.processes import free_ports, is_listening, running_server
from tests.servers.programs import azurite_command, gcs_emulator_path, seaweedfs


@contextmanager
def s3(folder, monkeypatch):
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    credentials = {"accessKey": "dummy", "secretKey": "dummy-secret"}
    identity = {"name": "tests", "credentials": [credentials], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [seaweedfs(), "server", "-s3", "-s3.config=s3.json", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-master.electionTimeout=1s"]
    command += ["-s3.port.iceberg=0", "-volume.minFreeSpace=0", "-s3.localSocket=s3", "-filer.localSocket=filer"]
    command += [f"-{name}={port}" for name, port in ports.items()]

    def ready():  # The gateway listens before there is a volume to write to.
        with urlopen(f"http://127.0.0.1:{ports['master.port']}/dir/assign", timeout=30) as reply:
            return "fid" in json.load(reply) and is_listening(ports["s3.port"])

    with running_server(command, folder, ready):
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            monkeypatch.setenv(name, value)
        client = botocore.session.Session().create_client("s3")
        client.create_bucket(Bucket="logs")
        yield "s3a://logs", lambda key, content: client.put_object(Bucket="logs", Key=key, Body=content)


@contextmanager
def gcs(folder, monkeypatch):
    (port,) = free_ports(1)
    endpoint = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--host=127.0.0.1", f"--port={port}"]
    command += ["--in-memory", "--default-bucket=logs"]

    def upload(key, content):
        url = f"{endpoint}/upload/storage/v1/b/logs/o?uploadType=media&name={quote(key, safe='')}"
        urlopen(Request(url, content, {"Content-Type": "application/octet-stream"})).close()

    with running_server(
        command, folder, lambda: is_listening(port), os.environ | {"PYTHONPATH": str(gcs_emulator_path())}
    ):
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", endpoint)
        # Without a token, the client would look for credentials, the metadata server included.
        monkeypatch.setitem(fsspec.config.conf, "gs", {"token": "anon"})
        monkeypatch.setenv("FSSPEC_GS_TOKEN", "anon")  # The same, for a child process.
        monkeypatch.setenv("NO_GCE_CHECK", "true")
        yield "gs://logs", upload


@contextmanager
def azure(folder, monkeypatch):
    (port,) = free_ports(1)
    key = base64.b64encode(b"dummy").decode()
    connection = f"AccountName=tests;AccountKey={key};BlobEndpoint=http://127.0.0.1:{port}/tests"
    command = [*azurite_command(), "--blobHost", "127.0.0.1", "--blobPort", port, "--disableTelemetry"]
    command += ["--inMemoryPersistence", "--skipApiVersionCheck", "--silent"]
    with running_server(command, folder, lambda: is_listening(port), os.environ | {"AZURITE_ACCOUNTS": f"tests:{key}"}):
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", connection)
        container = ContainerClient.from_connection_string(connection, "logs")
        container.create_container()
        yield "abfss://logs@tests.dfs.core.windows.net", container.upload_blob
