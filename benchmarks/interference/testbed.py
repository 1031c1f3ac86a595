"""A confined lab with TPC-H tables, an object store, idle neighbour pods and one Spark application.

The recorder controls the pods through files in a shared directory. A pod acts on a request file, and answers with a
done file.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.interference.dataset import OUTSIDE, Batch
from benchmarks.interference.pods.workloads import PARTS, REREAD
from elbowroom.analysis.interference.recordings import InjectedLoad
from elbowroom.api.core import Pod
from lab import programs, scenario
from lab.cache import LabError, cached
from lab.cluster import NAMESPACE, Lab, temporary_lab, why_no_nodes
from lab.confinement import NODE_DISK
from lab.images import SPARK_IMAGE, SPARK_IMAGES, libraries
from lab.kubelet_stats import KubeletStats
from lab.layout import NODE_EVENT_LOGS, NODES
from lab.processes import wait_for

SHARED = "/spark-events"
GENERATOR = "tpchgen-cli==2.0.2"
# A CPU neighbour's strength is its request, against the executor's 100m.
NEIGHBOUR_REQUESTS = {
    "meek": "5m",
    "light": "40m",
    "even": "100m",
    "heavy": "250m",
    "bystander": "10m",
    "janitor": "100m",
    "hoarder": "30m",
}
_READ_BALLAST = "while dd if=/node-disk/ballast of=/dev/null iflag=direct status=none bs={}; do :; done"
_WRITE_BALLAST = (
    "while dd if=/dev/zero of=/node-disk/scratch oflag=direct conv=notrunc count=64 status=none bs={}; do :; done"
)
_SPARK = "/opt/spark/bin/spark-submit --master local[1] --driver-memory 480m --conf spark.network.timeout=1d"
COMMANDS = {
    ("cpu", "bursts"): ("heavy", "stress-ng --cpu 1 --cpu-load 60 --cpu-load-slice 20"),
    ("cpu", "spark"): ("even", f"pausable {_SPARK} --conf spark.ui.enabled=false {SHARED}/pods/loads.py spark"),
    ("cpu", "meek"): ("meek", "stress-ng --cpu 1"),
    ("cpu", "light"): ("light", "stress-ng --cpu 1"),
    ("cpu", "even"): ("even", "stress-ng --cpu 2"),
    ("cpu", "heavy"): ("heavy", "stress-ng --cpu 2"),
    ("cache", "spin"): ("even", "stress-ng --cpu 1 --cpu-method int64"),
    ("cache", "stream"): ("even", "stress-ng --stream 1 --stream-l3-size 20M"),
    ("cache", "copy"): ("light", f"python3 {SHARED}/pods/loads.py copy"),
    ("disk", "light"): ("even", _READ_BALLAST.format("512K")),
    ("disk", "even"): ("light", _WRITE_BALLAST.format("2M")),
    ("disk", "heavy"): ("heavy", _READ_BALLAST.format("4M")),
    ("network", "light"): ("heavy", f"python3 {SHARED}/pods/loads.py download 1"),
    ("network", "even"): ("light", f"python3 {SHARED}/pods/loads.py download 3"),
    ("network", "heavy"): ("even", f"python3 {SHARED}/pods/loads.py download 8"),
}
# Always on, so that the neighbour is never the only other pod at work.
_BYSTANDER = "stress-ng --cpu 1 --cpu-load 3 --cpu-load-slice 5"
# The memory that is left for the page cache. Taking memory takes CPU, so most of it is taken before the run.
PAGE_CACHE_MIB = {"all": 10**6, "ample": 450, "even": 100, "heavy": 60}
STORE_DELAYS = {"even": 0.03, "heavy": 0.07}  # Seconds for each 256 KiB.


class Testbed:
    """Starts and stops loads, and runs workloads, in a confined lab."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.shared = lab.layout.event_logs
        self.kubelets = KubeletStats(lab)
        self._commands_run = 0
        self._outside: dict[str, contextlib.ExitStack] = {}  # By node.

    def switch(self, load: InjectedLoad, on: bool) -> None:
        if load.resource == "store":
            self.write("control/store", str(STORE_DELAYS[load.strength]) if on else "")
            return
        for node in load.nodes:
            if load.resource == "memory":
                self.write(f"control/room-{node}", str(PAGE_CACHE_MIB[load.strength if on else "ample"]))
            elif load.strength == OUTSIDE:
                self._outside.pop(node, contextlib.ExitStack()).close()
                self._outside |= {node: self._start_outside(node)} if on else {}
            else:
                neighbour, command = COMMANDS[load.resource, load.strength]
                self.write(f"control/{neighbour}-{node}", command if on else "")

    def _start_outside(self, node: str) -> contextlib.ExitStack:
        """Takes the node's CPU from outside the lab, where its kubelet cannot see, as a hypervisor does."""
        cpus = (self.lab.node_cgroup(node, "cpuset") / "cpuset.cpus").read_text().strip()
        spin = ["timeout", "10m", "taskset", "--cpu-list", cpus, "sh", "-c", "while :; do :; done"]
        running = contextlib.ExitStack()
        for _ in range(2 * self.lab.layout.cores_per_node):
            running.callback(running.enter_context(subprocess.Popen(spin)).terminate)
        return running

    def pods_on(self, node: str) -> list[Pod]:
        return msgspec.convert(self.lab.api.items(f"{scenario.PODS}?fieldSelector=spec.nodeName={node}"), list[Pod])

    def limit_page_cache(self, amount: str, nodes: Sequence[str]) -> None:
        """Takes memory on the nodes until only this much is left for the page cache."""
        done_files = [self.shared / f"control/room-{node}-{PAGE_CACHE_MIB[amount]}" for node in nodes]
        for node, done_file in zip(nodes, done_files, strict=True):
            done_file.unlink(missing_ok=True)
            self.write(f"control/room-{node}", str(PAGE_CACHE_MIB[amount]))
        wait_for("the memory to be taken", lambda: all(map(Path.exists, done_files)), 120, pause=0.05)

    def on_every_node(self, command: str) -> None:
        self._commands_run += 1
        done_files = [f"control/command-{self._commands_run}-{node.name}" for node in NODES]
        for node, done_file in zip(NODES, done_files, strict=True):
            self.write(f"control/janitor-{node.name}", f"{command} && touch {SHARED}/{done_file}")
        wait_for(command, lambda: all((self.shared / done_file).exists() for done_file in done_files), 120, pause=0.03)

    def drop_page_cache(self) -> None:
        self.on_every_node(
            'python3 -Sc "import glob, os; [os.posix_fadvise(os.open(name, 0), 0, 0, os.POSIX_FADV_DONTNEED) '
            "for name in glob.glob('/node-disk/tables/lineitem/*')]\""
        )

    def cache_files(self, workload: str) -> None:
        table, count = REREAD[workload]
        files = " ".join(f"{table}.{part + 1}.parquet" for part in range(count))
        self.on_every_node(f"cd /node-disk/tables/{table} && cat {files} > /dev/null")

    def write(self, name: str, text: str) -> None:
        partial = self.shared / f"{name}.partial"
        partial.write_text(text)
        partial.rename(self.shared / name)

    def executor_pods(self) -> list[dict[str, Any]]:
        return self.lab.api.items(f"{scenario.PODS}?labelSelector=spark-role=executor")

    def submit(self, batch: Batch) -> None:
        (self.shared / batch.name).mkdir(0o777)
        (self.shared / batch.name).chmod(0o777)
        for executor in range(1, 20):
            self.write(
                f"{batch.name}/jvm-{executor}", batch.jvm_options if executor in batch.jvm_option_executors else ""
            )
        self.lab.apply(application_of(batch, libraries()))

    def request_workload(self, batch: Batch, number: int, request: dict[str, object]) -> Path:
        """Asks the driver to run a workload.

        Returns the file in which the driver will write when it began and ended.
        """
        self.write(f"{batch.name}/{number}.order", json.dumps(request))
        return self.shared / batch.name / f"{number}.done"

    def finish(self, batch: Batch, requests: int) -> Path:
        """Stops the application after that many requests, and returns its event log."""
        path = scenario.application_path(batch.name)
        self.request_workload(batch, requests, {})
        log = self.shared / f"eventlog_v2_{self.lab.api.get(path)['status']['sparkApplicationId']}"
        wait_for("the event log to be closed", lambda: not any(log.glob("*.inprogress")))
        self.lab.api.call("DELETE", path)
        self.lab.api.call("DELETE", f"{scenario.PODS}?labelSelector=spark-role&gracePeriodSeconds=0")
        self.on_every_node("rm -rf /node-disk/blockmgr-* /node-disk/spark-*")
        return log


@contextlib.contextmanager
def running_testbed(cores_per_node: int = 1) -> Iterator[Testbed]:
    if reason := why_no_nodes():
        raise LabError(f"cannot record: {reason}")
    tables = _tables()
    with temporary_lab(with_nodes=True, confined=True, cores_per_node=cores_per_node) as lab:
        testbed = Testbed(lab)
        shutil.copytree(tables, testbed.shared / "tables", copy_function=os.link)
        add_neighbours(testbed)
        testbed.write("control/store", "")
        for node in NODES:
            testbed.write(room := f"control/room-{node.name}", str(PAGE_CACHE_MIB["all"]))
            testbed.write(f"control/hoarder-{node.name}", f"python3 {SHARED}/pods/loads.py hold {SHARED}/{room}")
        fill = "dd if=/dev/zero of=/node-disk/ballast bs=4M count=32 oflag=direct status=none"
        testbed.on_every_node(f"cp -r {SHARED}/tables /node-disk && {fill} && sync -f /node-disk")
        store: list[str | Path] = [
            sys.executable,
            testbed.shared / "pods/store.py",
            testbed.shared,
            testbed.shared / "control/store",
        ]
        with subprocess.Popen(lab.in_network_namespace(store), stdin=subprocess.PIPE):
            yield testbed


def neighbour_of(load: InjectedLoad) -> str | None:
    if load.strength == OUTSIDE:
        return None
    return "hoarder" if load.resource == "memory" else COMMANDS[load.resource, load.strength][0]


def add_neighbours(testbed: Testbed) -> None:
    shutil.copytree(Path(__file__).with_name("pods"), testbed.shared / "pods")
    (testbed.shared / "control").mkdir()
    for node in NODES:
        for neighbour, request in NEIGHBOUR_REQUESTS.items():
            testbed.write(f"control/{neighbour}-{node.name}", _BYSTANDER if neighbour == "bystander" else "")
            testbed.lab.api.call("POST", scenario.PODS, _neighbour_pod(f"{neighbour}-{node.name}", node.name, request))


def _tables() -> Path:
    def generate(directory: Path) -> None:
        programs.pip_install(directory / "generator", GENERATOR)
        options = ["--scale-factor=2", "--tables=lineitem,orders", "--format=parquet", f"--parts={PARTS}"]
        command = [str(directory / "generator/bin/tpchgen-cli"), *options, f"--output-dir={directory}/tables"]
        subprocess.run(command, check=True)

    return cached("tpch", (GENERATOR, PARTS), generate) / "tables"


def _volumes(**paths: str | Path) -> tuple[list[dict[str, object]], list[dict[str, str]]]:
    """Returns hostPath volumes and their mounts. Each is mounted at its own name."""
    named = {name.replace("_", "-"): path for name, path in paths.items()}
    volumes: list[dict[str, object]] = [{"name": name, "hostPath": {"path": str(path)}} for name, path in named.items()]
    return volumes, [{"name": name, "mountPath": f"/{name}"} for name in named]


def _neighbour_pod(name: str, node: str, request: str) -> dict[str, Any]:
    volumes, mounts = _volumes(spark_events=NODE_EVENT_LOGS, node_disk=NODE_DISK, node_cgroup="/sys/fs/cgroup")
    container = {
        "name": "neighbour",
        "image": SPARK_IMAGE,
        "args": ["python3", f"{SHARED}/pods/neighbour.py", f"{SHARED}/control/{name}"],
        "resources": {"requests": {"cpu": request}},
        "securityContext": {"runAsUser": 0},
        "volumeMounts": mounts,
    }
    spec = {"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": [container], "volumes": volumes}
    return {"metadata": {"name": name}, "spec": spec}


def application_of(batch: Batch, packages: Path) -> dict[str, Any]:
    volumes, mounts = _volumes(
        spark_events=NODE_EVENT_LOGS, node_disk=NODE_DISK, spark_local_dir_1=NODE_DISK, libraries=packages
    )
    settings = {
        "spark.eventLog.enabled": "true",
        "spark.eventLog.rolling.enabled": "true",
        "spark.driver.extraClassPath": "/opt/jars/pseudonyms.jar",
        "spark.eventLog.dir": f"file://{SHARED}",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.locality.wait": "0",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.files.openCostInBytes": "128m",  # A task for each file.
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "1000",
        "spark.sql.execution.pythonUDF.arrow.enabled": "false",
        "spark.kubernetes.driverEnv.PYTHONPATH": "/libraries",  # Spark's ML imports NumPy.
        "spark.hadoop.parquet.hadoop.vectored.io.enabled": "false",
        "spark.executor.maxNumFailures": "20",
        "spark.decommission.enabled": "true",
        "spark.storage.decommission.enabled": "true",
    }
    anti_affinity = {
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": {"spark-role": "executor"}},
    }
    executor = {
        "instances": batch.executors,
        "cores": batch.cores,
        "coreRequest": batch.core_request,
        "memory": "640m",
        "memoryOverhead": "1200m",
        "javaOptions": f"-XX:VMOptionsFile={SHARED}/{batch.name}/jvm-{{{{EXECUTOR_ID}}}}",
        "volumeMounts": mounts,
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [anti_affinity]}},
    }
    executor |= {"coreLimit": batch.core_limit} if batch.core_limit else {}
    executor |= {"nodeSelector": {"kubernetes.io/hostname": NODES[0].name}} if batch.executors == 1 else {}
    driver = {
        "coreRequest": "200m",
        "memory": "640m",
        "serviceAccount": "spark",
        "javaOptions": "-XX:TieredStopAtLevel=1",
        "nodeSelector": {"kubernetes.io/hostname": NODES[1].name},
        "volumeMounts": mounts,
    }
    return {
        "apiVersion": "sparkoperator.k8s.io/v1beta2",
        "kind": "SparkApplication",
        "metadata": {"name": batch.name, "namespace": NAMESPACE},
        "spec": {
            "type": "Python",
            "mode": "cluster",
            "image": SPARK_IMAGES[batch.spark_version],
            "sparkVersion": batch.spark_version,
            "mainApplicationFile": f"local://{SHARED}/pods/driver.py",
            "arguments": [f"{SHARED}/{batch.name}"],
            "deps": {"jars": ["local:///opt/jars/pseudonyms.jar"]},
            "sparkConf": settings | batch.settings,
            "volumes": volumes,
            "driver": driver,
            "executor": executor,
        },
    }
