"""The cluster's shape. Everything is numbered, and each half of the numbers makes a whole cluster of half the size."""

NODES = 1000
RUNNING = 500  # Applications with a driver that answers. The others have a pod, in which Spark has yet to start.
APPLICATIONS = 2000
PROFILES = 5000
EXECUTORS = 10  # Of each running application.
OTHER_PODS = 13  # On each node. With the drivers and executors, that makes 20,000.
NODE_CORES = 16
TASK_SECONDS = 5

CLIENTS = 50
ROUNDS = 8
CREATED_IN_A_ROUND = 200
OVERLOADED_NODES = range(100, 900, 100)
CHURNED_RUNS = 40
LARGE_LOG_BYTES = 600 * 10**6


def half(count: int, which: int) -> range:
    return range(which * count // 2, (which + 1) * count // 2)


def node_of(application: int, executor: int) -> int:
    which, position = divmod(application, RUNNING // 2)
    return which * NODES // 2 + (2 * position + 51 * executor) % (NODES // 2)


def node_of_waiting(application: int) -> int:
    return (application - RUNNING) * NODES // (APPLICATIONS - RUNNING)


def executors_by_node() -> dict[int, list[tuple[int, int]]]:
    found: dict[int, list[tuple[int, int]]] = {node: [] for node in range(NODES)}
    for application in range(RUNNING):
        for executor in range(1, EXECUTORS + 1):
            found[node_of(application, executor)].append((application, executor))
    return found
