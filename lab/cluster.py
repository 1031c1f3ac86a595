"""Starts and stops a lab, and gives access to it from the host."""

import contextlib
import fcntl
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from lab import cgroups, operator_webhooks, programs
from lab.api import KubeApi
from lab.cache import CHECKOUT, LabError, cache_root, log_progress
from lab.certificates import issue_certificates
from lab.debian import debian
from lab.images import SPARK_IMAGES, build_images, libraries
from lab.layout import NODES, Layout
from lab.processes import free_port, wait_for

MANIFESTS = CHECKOUT / "lab/manifests"
MINIMAL_CRD = MANIFESTS / "sparkapplication-crd.yaml"
UPSTREAM_CRD = CHECKOUT.parent / "shared/data/operators/kubeflow/crds/sparkoperator.k8s.io_sparkapplications.yaml"
NAMESPACE = "spark"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


class Lab:
    """A running lab, as seen from the host."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.api = KubeApi(layout, layout.host_url)

    def run(self, program: str, *arguments: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Runs kubectl or helm with the lab's directory as HOME, so that it cannot touch the user's own settings."""
        environment = {"HOME": str(self.layout.directory), "KUBECONFIG": str(self.layout.kubeconfig)}
        command = [programs.control_plane_bin() / program, *arguments]
        return subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True, check=False)

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        return _output(self.run("kubectl", *arguments, stdin=stdin))

    def helm(self, *arguments: str | Path, stdin: str = "") -> str:
        return _output(self.run("helm", *arguments, stdin=stdin))

    def apply(self, manifest: dict[str, Any]) -> str:
        return self.kubectl("apply", "-f", "-", stdin=json.dumps(manifest))

    def wait_for_kinds(self) -> None:
        """Waits until every CRD is served.

        `kubectl wait` is not used, because it fails on a CRD that has no conditions yet.
        """

        def is_served(crd: dict[str, Any]) -> bool:
            spec = crd["spec"]
            offered = self.api.get(f"/apis/{spec['group']}/{spec['versions'][0]['name']}") or {"resources": []}
            return is_established(crd) and any(
                resource["name"] == spec["names"]["plural"] for resource in offered["resources"]
            )

        wait_for("the CRDs to be served", lambda: all(map(is_served, self.api.items(CRDS))))

    def pid_of(self, component: str) -> int:
        if self.layout.with_nodes:
            raise LabError("a lab with nodes has its own PID namespace, so its process ids are not valid here")
        return int(self.layout.pid_file(component).read_text())

    def restart(self, component: str) -> None:
        """Kills a control plane component, and waits until it has restarted and the API server is ready."""
        pid = self.pid_of(component)
        self.layout.pid_file(component).unlink()
        os.kill(pid, signal.SIGKILL)
        wait_for("the restart", lambda: self.layout.pid_file(component).exists() and self.api.is_ready(), 120)

    @property
    def cgroup_name(self) -> str:
        return cgroups.lab_name(int(self.layout.supervisor_lock.read_text()))

    def node_cgroup(self, node: str, controller: str) -> Path:
        """Returns a node's root cgroup in the hierarchy that has this controller."""
        groups = cgroups.groups_named(self.cgroup_name)
        return next(group / node for group in groups if any((group / node).glob(f"{controller}.*")))

    def in_network_namespace(self, command: list[str | Path]) -> list[str | Path]:
        """Wraps a command so that it runs in the network namespace of a lab with nodes."""
        supervisor = self.layout.supervisor_lock.read_text().strip()
        (init,) = Path(f"/proc/{supervisor}/task/{supervisor}/children").read_text().split()
        return ["nsenter", f"--target={init}", "--net", *command]


def is_established(crd: dict[str, Any]) -> bool:
    conditions = crd.get("status", {}).get("conditions") or []
    return any((condition["type"], condition["status"]) == ("Established", "True") for condition in conditions)


def why_no_nodes() -> str | None:
    """Returns the reason why this machine can run only the control plane, or None if it can run nodes too."""
    if os.geteuid() != 0:
        return "kubelets need root"
    if len(os.sched_getaffinity(0)) < len(NODES):
        return f"the nodes need {len(NODES)} CPUs"
    if subprocess.run(["sh", "-c", "unshare --net --mount true"], capture_output=True, check=False).returncode:
        return "`unshare --net --mount` is missing or not allowed here"
    return None


@contextlib.contextmanager
def temporary_lab(with_nodes: bool, confined: bool = False, cores_per_node: int = 1) -> Iterator[Lab]:
    """Starts a lab that is removed when the block exits or this process dies."""
    spark_operator = _spark_operator(with_nodes)
    fetch(with_nodes)
    directory = Path(tempfile.mkdtemp(prefix="lab-", dir=cache_root()))
    layout = Layout(directory, with_nodes, free_port(), confined, cores_per_node, spark_operator)
    lab, supervisor = _launch(layout, detached=False)
    with supervisor:  # Leaving the block closes its standard input and waits for the clean-up.
        _finish_starting(lab, supervisor)
        yield lab


def start_persistent_lab(with_nodes: bool) -> Lab:
    """Starts a lab that outlives this process, and runs until `stop_persistent_lab`."""
    if _persistent_supervisor():
        raise LabError("a lab is already up; `make lab-down` ends it")
    layout = Layout(persistent_directory(), with_nodes, free_port(), spark_operator=_spark_operator(with_nodes))
    fetch(with_nodes)
    shutil.rmtree(persistent_directory(), ignore_errors=True)  # A reboot may have left it behind.
    persistent_directory().mkdir(0o700)
    lab, supervisor = _launch(layout, detached=True)
    try:
        _finish_starting(lab, supervisor)
    except BaseException:
        supervisor.terminate()
        supervisor.wait()
        raise
    return lab


def persistent_lab() -> Lab:
    if not _persistent_supervisor():
        raise LabError("no lab is up; `make lab-up` starts one")
    return Lab(Layout.load(persistent_directory()))


def stop_persistent_lab() -> bool:
    if supervisor := _persistent_supervisor():
        os.kill(supervisor, signal.SIGTERM)
        wait_for("the lab to end", lambda: not persistent_directory().exists(), 120)
    return bool(supervisor)


def persistent_directory() -> Path:
    return cache_root() / "lab"


def _persistent_supervisor() -> int | None:
    """Returns the process id of the persistent lab's supervisor, if it is alive.

    Its lock proves that the id was not reused.
    """
    with contextlib.suppress(FileNotFoundError), Layout.load(persistent_directory()).supervisor_lock.open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return int(lock.read())
    return None


def fetch(with_nodes: bool) -> None:
    """Fills the cache with everything that a lab needs, because there is no network inside the lab."""
    if platform.system() != "Linux":
        raise LabError("the lab needs Linux")
    programs.control_plane_bin()
    if not with_nodes:
        return
    if missing := [name for name in ("unshare", "mount", "umount", "chroot") if not shutil.which(name)]:
        raise LabError(f"missing from PATH: {', '.join(missing)} (packages util-linux and coreutils)")
    for path in (CHECKOUT, cache_root()):
        if any(path.is_relative_to(hidden) for hidden in ("/var/lib", "/var/log", "/run")):
            raise LabError(f"nodes cannot see {path}: keep the checkout and ELBOWROOM_CACHE out of /var and /run")
    with ThreadPoolExecutor() as pool:  # The conda environments share a cache, so they are fetched one at a time.
        slow = [pool.submit(get) for get in (debian, libraries)]
        slow += [pool.submit(programs.spark_home, version) for version in SPARK_IMAGES]
        programs.node_prefix()
        programs.java_home()
        for fetched in slow:
            fetched.result()
    with tempfile.TemporaryDirectory() as scratch:
        build_images(Path(scratch))


def _spark_operator(with_nodes: bool) -> str:
    if not (with_nodes and (path := os.environ.get("ELBOWROOM_SPARK_OPERATOR"))):
        return ""
    if not (found := shutil.which(path)):
        raise LabError(f"ELBOWROOM_SPARK_OPERATOR is {path}, which is not a program")
    return str(Path(found).absolute())


def _launch(layout: Layout, detached: bool) -> tuple[Lab, subprocess.Popen[bytes]]:
    log_progress("starting the control plane" + (f" and {len(NODES)} nodes" if layout.with_nodes else ""))
    try:
        layout.save()
        layout.logs.mkdir()
        layout.event_logs.mkdir()
        layout.event_logs.chmod(0o1777)
        issue_certificates(layout)
    except BaseException:
        shutil.rmtree(layout.directory)
        raise
    # It gets pipes, because a detached lab would keep the caller's own streams open.
    supervisor = subprocess.Popen(
        [sys.executable, "-m", "lab.supervisor", layout.directory, *(["--detached"] if detached else [])],
        cwd=CHECKOUT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    return Lab(layout), supervisor


def _finish_starting(lab: Lab, supervisor: subprocess.Popen[bytes]) -> None:
    def ready_nodes() -> int:
        nodes = lab.api.items("/api/v1/nodes")
        return sum("conditions" in node["status"] and not node["spec"].get("taints") for node in nodes)

    def is_up() -> bool:
        if supervisor.poll() is not None:
            raise LabError(f"the lab ended while starting: {supervisor.communicate()[0].decode()}")
        return lab.api.is_ready() and (not lab.layout.with_nodes or ready_nodes() == len(NODES))

    wait_for("the lab to start", is_up, 300)
    crd = UPSTREAM_CRD if UPSTREAM_CRD.exists() else MINIMAL_CRD
    lab.kubectl("create", "-f", crd, "-f", MANIFESTS / "spark-namespace.yaml")
    lab.wait_for_kinds()
    wait_for("service accounts", lambda: lab.api.get(f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/default"))
    if lab.layout.with_nodes:
        wait_for("the Spark operator", lambda: operator_webhooks.are_ready(lab.api), 120)
    if lab.layout.spark_operator:
        log_progress(f"jobs are run by {lab.layout.spark_operator}")
    crd_source = "Kubeflow's" if crd == UPSTREAM_CRD else "the lab's own minimal"
    log_progress(f"up, with {crd_source} SparkApplication CRD")


def _output(result: subprocess.CompletedProcess[str]) -> str:
    if result.returncode:
        raise LabError(f"{Path(result.args[0]).name} {result.args[1]} failed: {result.stderr.strip()}")
    return result.stdout
