"""Installs Elbowroom in a lab, from its chart and under its own service accounts."""

import base64
import contextlib
import json
import os
import ssl
import subprocess
import sys
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from lab.cache import CHECKOUT, LabError, say
from lab.cluster import MANIFESTS, Lab
from lab.keys import write_kubeconfig
from lab.processes import flags, free_port, start, wait_for

OWN_NAMESPACE = "elbowroom"
CHART = CHECKOUT / "charts/elbowroom"
WEBHOOK_PATHS = {"elbowroom-applications": "applications", "zz-elbowroom-executors": "executors"}


def install_chart(lab: Lab, *settings: str) -> None:
    say("installing Elbowroom from its chart")
    options = ["--namespace", OWN_NAMESPACE, "--create-namespace", "--values", str(MANIFESTS / "values.yaml")]
    lab.helm("upgrade", "--install", "elbowroom", CHART, *options, *settings)
    lab.wait_for_kinds()


def install_in_pods(lab: Lab, *settings: str) -> None:
    install_chart(lab, *settings)
    lab.kubectl("wait", "-n", OWN_NAMESPACE, "--for=condition=Available", "--timeout=180s", "deployment", "--all")
    lab.kubectl("apply", "-f", MANIFESTS / "policy.yaml")


class LocalProcess:
    """The webhook or the controller as a process on loopback, for a lab with no nodes to run its pod."""

    def __init__(self, lab: Lab, component: str, *arguments: str) -> None:
        self.port = free_port()
        self.log = lab.layout.logs / f"elbowroom-{component}.log"
        self._lab = lab
        self._component = component
        self._arguments = [*arguments, *flags(namespace=OWN_NAMESPACE, host="127.0.0.1", port=self.port)]
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        layout = self._lab.layout
        account = f"elbowroom-{self._component}"
        token = self._lab.kubectl("create", "token", "-n", OWN_NAMESPACE, account, "--duration=6h").strip()
        write_kubeconfig(kubeconfig := layout.keys / f"{account}.kubeconfig", layout, layout.host_url, {"token": token})
        command = [sys.executable, "-m", "elbowroom", self._component, *self._arguments]
        self.process = start(command, self.log, os.environ | {"KUBECONFIG": str(kubeconfig)})
        wait_for(f"the {self._component}", self._is_ready, 120)

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def _is_ready(self) -> bool:
        if self.process and self.process.poll() is not None:
            raise LabError(f"the {self._component} ended, saying:\n{self.log.read_text()[-2000:]}")
        trust = ssl.create_default_context(cafile=self._lab.layout.keys / "ca.crt")
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)
        )
        scheme = "https" if self._component == "webhook" else "http"
        try:
            with opener.open(f"{scheme}://127.0.0.1:{self.port}/readyz", timeout=5):
                return True
        except OSError:
            return False


@contextlib.contextmanager
def installed_on_loopback(lab: Lab, poll_seconds: float = 1) -> Iterator[tuple[LocalProcess, LocalProcess]]:
    """Gives the webhook and the controller."""
    install_chart(lab)
    lab.kubectl("scale", "-n", OWN_NAMESPACE, "deployment", "--all", "--replicas=0")
    webhook = LocalProcess(lab, "webhook", f"--certificates={_loopback_certificate(lab)}")
    controller = LocalProcess(lab, "controller", f"--poll-seconds={poll_seconds}")
    authority = base64.b64encode((lab.layout.keys / "ca.crt").read_bytes()).decode()
    for name, path in WEBHOOK_PATHS.items():
        target = {"url": f"https://127.0.0.1:{webhook.port}/{path}", "caBundle": authority}
        patch = json.dumps([{"op": "replace", "path": "/webhooks/0/clientConfig", "value": target}])
        lab.kubectl("patch", "mutatingwebhookconfiguration", name, "--type=json", "--patch", patch)
    with contextlib.ExitStack() as cleanup:
        for part in (webhook, controller):
            cleanup.callback(part.stop)
            part.start()
        yield webhook, controller


def _loopback_certificate(lab: Lab) -> Path:
    directory = lab.layout.keys / "webhook"
    directory.mkdir()
    for suffix in ("crt", "key"):
        (directory / f"tls.{suffix}").symlink_to(lab.layout.keys / f"loopback.{suffix}")
    return directory
