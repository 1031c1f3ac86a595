"""What the controller keeps of a run."""

import base64
import zlib
from random import Random

import pytest
from msgspec.structs import replace

from elbowroom.api.diagnosis import MAX_STATUS_BYTES, DiagnosisStatus, StoredTrace
from elbowroom.controller import diagnosis_status
from elbowroom.controller.node_history import DELETED_NODE_SECONDS, NodeLoadHistory
from elbowroom.errors import InputError
from elbowroom.scheduling.placement.pressure import NodeReading
from elbowroom.simulation.recording import (
    MAX_HISTORY_SAMPLES,
    MAX_PACKED_BYTES,
    downsample,
    measure_background,
    node_capacity,
    pack_to_fit,
)
from elbowroom.simulation.trace import (
    UNMEASURED,
    BackgroundSample,
    ExecutorPlacement,
    NodeCapacity,
    RecordedNode,
    pack_environment,
    unpack_environment,
)
from tests.builders import START, node, pod
from tests.unit.simulation.builders import NODE_CAPACITY, busy, idle, trace

SPARKS = {"labels": {"spark-role": "executor", "sparkoperator.k8s.io/submission-id": "first"}}


def background(total, age=0, **used):
    """Of eight cores, with an executor that requests two and another pod that requests two."""
    pods = [pod("exec", cpu="2", **SPARKS), pod("other", cpu="2")]
    reading = NodeReading(START, total, pods={f"spark/{name}": cores for name, cores in used.items()})
    return measure_background(node_capacity(node("a"), {}), pods, [reading], None, START + age)


def test_sparks_own_pods_are_counted_separately():
    environment = background(5, exec=4, other=1)
    assert (
        environment.cpu,
        environment.bursting_cpu,
        environment.cpu_requests,
        environment.spark_cpu,
        environment.spark_cpu_requests,
    ) == (
        12,
        0,
        25,
        50,
        25,
    )


def test_a_neighbour_that_is_held_to_its_share_wants_the_whole_node():
    environment = background(8, exec=4, other=4)
    assert (environment.cpu, environment.bursting_cpu, environment.bursting_requests) == (100, 100, 25)


def test_a_neighbour_within_its_request_on_a_node_that_spark_fills_wants_no_more():
    assert background(8, exec=7, other=1).cpu == 12


def test_what_runs_outside_any_pod_counts():
    assert background(6, exec=1, other=1).cpu == 62


def test_a_stale_reading_is_a_gap():
    assert background(8, age=200, exec=4, other=4).cpu == UNMEASURED


def test_downsampling_keeps_a_neighbours_stay_and_a_gap_and_drops_the_jitter():
    rows = [replace(busy(at) if 300 <= at < 600 else idle(at), memory=at % 20) for at in range(0, 900, 10)]
    kept = downsample([*rows, BackgroundSample(900)], 4, 1000)
    assert [(sample.since, sample.cpu) for sample in kept] == [(0, 0), (300, 100), (600, 0), (900, UNMEASURED)]


def test_a_merged_sample_records_its_deviation():
    assert downsample([busy(0), idle(100)], 1, 200)[0].deviation == 50
    assert downsample([idle(0), idle(100, requested=10)], 1, 200)[0].deviation == 0


@pytest.mark.parametrize("seed", range(5))
def test_a_days_history_does_not_crowd_out_a_recent_minute(seed):
    random, history, day = Random(seed), NodeLoadHistory(), 24 * 3600
    rows = [replace(idle(at), cpu=random.randrange(70)) for at in range(0, day, 600)]
    later = [replace(idle(day + at), cpu=random.randrange(70)) for at in range(60, 1260, 60)]
    for row in (*rows, busy(day), *later):
        history.record("a", NODE_CAPACITY, row)
    assert history.recorded_node("a", day, day).background[0].cpu == 100


def test_a_nodes_history_is_bounded_and_outlives_it_for_a_while():
    history = NodeLoadHistory()
    for moment in range(0, 10_000, 10):
        history.record("a", NODE_CAPACITY, busy(moment) if moment % 20 else idle(moment))
    history.retain(set(), 10_000)
    rows = history.recorded_node("a", 0, 0).background
    assert (len(rows) <= MAX_HISTORY_SAMPLES, rows[-1]) == (True, BackgroundSample(10_000))
    history.retain(set(), 10_000 + DELETED_NODE_SECONDS)
    assert history.recorded_node("a", 0, 0) is None


def large(nodes, executors):
    random = Random(0)

    def rows():
        return [BackgroundSample(at, *(random.randrange(100) for _ in range(11))) for at in range(0, 9600, 100)]

    names = [
        f"ip-10-{random.randrange(9)}-{random.randrange(256)}-{at}.eu-west-1.compute.internal" for at in range(nodes)
    ]
    environment = [RecordedNode(name=name, machine=NODE_CAPACITY, background=rows()) for name in names]
    placed = [ExecutorPlacement(str(at + 1), at % nodes, at // 10, at // 10) for at in range(executors)]
    return replace(trace().environment, nodes=environment, executors=placed)


def test_a_small_run_is_kept_whole():
    assert unpack_environment(pack_to_fit(environment := trace().environment, MAX_PACKED_BYTES)) == environment


def test_a_hundred_executors_on_fifty_nodes_keep_their_nodes():
    kept = unpack_environment(pack_to_fit(environment := large(50, 100), MAX_PACKED_BYTES))
    assert (kept.executors, [host.name for host in kept.nodes]) == (
        environment.executors,
        [host.name for host in environment.nodes],
    )


def test_a_huge_run_keeps_what_fits():
    kept = pack_to_fit(large(300, 3000), 10**6)
    assert len(kept.data) <= MAX_PACKED_BYTES
    assert len(unpack_environment(kept).executors) > 100


@pytest.mark.parametrize(("taken", "is_kept"), [(10_000, True), (MAX_STATUS_BYTES - 300, False)])
def test_the_trace_takes_only_the_room_that_the_diagnosis_leaves(taken, is_kept):
    status = diagnosis_status.with_trace(DiagnosisStatus(notes=["x" * taken]), large(20, 40))
    assert (len(status.model_dump_json(exclude_none=True)) <= MAX_STATUS_BYTES, bool(status.trace)) == (True, is_kept)


@pytest.mark.parametrize(
    ("kept", "message"),
    [
        (StoredTrace(version=2, data=""), "has format 2"),
        (StoredTrace(version=1, data=pack_environment(trace().environment).data[:40]), "is damaged"),
        (StoredTrace(version=1, data=base64.b64encode(zlib.compress(b" " * 10**7)).decode()), "is damaged"),
    ],
)
def test_a_trace_that_cannot_be_read_says_why(kept, message):
    with pytest.raises(InputError, match=message):
        unpack_environment(kept)


def test_a_history_keeps_samples_with_real_timestamps():
    history, machine, now = (
        NodeLoadHistory(),
        NodeCapacity(cpu=8, allocatable_cpu=8, allocatable_memory=1),
        1_800_000_000,
    )
    for seconds, cpu in ((0, 10), (60, 90)):
        history.record("a", machine, BackgroundSample(now + seconds, cpu))
    assert history.recorded_node("a", now, now).background == [BackgroundSample(0, 10), BackgroundSample(60, 90)]
