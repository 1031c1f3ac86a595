"""The cluster's shape. Everything is numbered, and each half of the numbers makes a whole cluster of half the size.

Names have a fixed width, so that one stored object can be cloned by replacing bytes.
"""

from functools import cache

NODES = 5000
APPLICATIONS = 2000  # All are running, with a driver that answers.
EXECUTORS = 10  # Of each application.
OTHER_PODS = 4  # On each node.
PODS = APPLICATIONS * (1 + EXECUTORS) + NODES * OTHER_PODS
PROFILES = 5000
ENDED_RUNS = 18_000  # With those of the running applications, that makes as many diagnoses as are kept.
NODE_CORES = 16
TASK_SECONDS = 5
SUMMARY_SECONDS, CADVISOR_SECONDS = 0.1, 0.3  # How long a kubelet takes to answer.

# The churn is the same at both sizes, and stays within the first half.
SECONDS_PER_RUN = 4  # That is 21,600 runs a day.
SECONDS_PER_OTHER_POD = 0.5
SECONDS_PER_LOAD_CHANGE = 0.25
CHURNED_APPLICATIONS = range(100, APPLICATIONS // 2)
CHURNED_NODES = range(NODES // 2)
OVERLOADED_NODES = range(NODES // 2 + 7, NODES, 211)
HIDDEN_OVERLOADED_NODES = range(NODES // 2 + 60, NODES, 317)  # Their kubelets report nothing unusual.

CLIENTS = 50
ROUNDS = {"applications": 10, "executors": 30}
CREATED_IN_A_ROUND = 200
LARGE_LOG_BYTES = 600 * 10**6


def half(count: int, which: int) -> range:
    return range(which * count // 2, (which + 1) * count // 2)


def node_name(node: int) -> str:
    return f"node-{node:05}"


def application_name(application: int) -> str:
    return f"app-{application:05}"


def job_name(number: int) -> str:
    return f"job-{number % PROFILES:05}"


def executor_name(application: int, executor: int) -> str:
    return f"{application_name(application)}-exec-{executor}"


def other_pod_name(node: int, number: int) -> str:
    return f"other-{node:05}-{number}"


def node_of(application: int, executor: int) -> int:
    """The node of an executor, or of the driver for 0. Every node gets as many executors, of different applications."""
    which, position = divmod(application, APPLICATIONS // 2)
    return which * NODES // 2 + (position * EXECUTORS + executor) * 7 % (NODES // 2)


@cache
def executors_by_node() -> dict[int, list[tuple[int, int]]]:
    found: dict[int, list[tuple[int, int]]] = {node: [] for node in range(NODES)}
    for application in range(APPLICATIONS):
        for executor in range(1, EXECUTORS + 1):
            found[node_of(application, executor)].append((application, executor))
    return found
