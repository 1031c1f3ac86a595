"""Where one lab keeps its files, and the addresses inside it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

# These exist only inside the lab's own network namespace, which has no route out.
BRIDGE_ADDRESS = "10.200.0.1"
SERVICE_RANGE = "10.96.0.0/24"
API_SERVICE_ADDRESS = "10.96.0.1"

NODE_EVENT_LOGS = "/var/lib/spark-events"


@dataclass(frozen=True)
class NodeLayout:
    number: int

    @property
    def name(self) -> str:
        return f"node-{self.number}"

    @property
    def address(self) -> str:
        return f"10.200.0.{10 + self.number}"

    @property
    def pod_range(self) -> str:
        return f"10.244.{self.number}.0/24"


NODES = (NodeLayout(1), NodeLayout(2))


@dataclass(frozen=True)
class Layout:
    """A lab's options and paths. It is saved in the lab's directory, where the lab's own processes read it."""

    directory: Path
    with_nodes: bool
    api_port: int  # On the host's loopback.
    confined: bool = False  # See `confinement.py`.
    cores_per_node: int = 1  # With 2, the nodes share the same two CPUs.
    spark_operator: str = ""  # The path of a real operator's binary. If it is empty, the fake operator runs.

    @property
    def kubeconfig(self) -> Path:
        """The administrator's kubeconfig, for use from the host."""
        return self.directory / "kubeconfig"

    @property
    def keys(self) -> Path:
        return self.directory / "keys"

    @property
    def logs(self) -> Path:
        return self.directory / "logs"

    @property
    def event_logs(self) -> Path:
        """The directory that every node mounts at `NODE_EVENT_LOGS`."""
        return self.directory / "spark-events"

    @property
    def supervisor_lock(self) -> Path:
        """The file that holds the supervisor's process id. The supervisor keeps it locked for as long as it lives."""
        return self.directory / "supervisor"

    def pid_file(self, component: str) -> Path:
        return self.directory / f"{component}.pid"

    @property
    def host_url(self) -> str:
        return f"https://127.0.0.1:{self.api_port}"

    @property
    def inside_url(self) -> str:
        return f"https://{BRIDGE_ADDRESS}:443" if self.with_nodes else self.host_url

    def save(self) -> None:
        (self.directory / "layout.json").write_text(json.dumps(asdict(self), default=str))

    @classmethod
    def load(cls, directory: Path) -> "Layout":
        return cls(**json.loads((directory / "layout.json").read_text()) | {"directory": directory})
