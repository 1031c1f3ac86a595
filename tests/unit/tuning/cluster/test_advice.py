import shutil

import pytest
from msgspec.structs import replace

from tests.cluster.commands import command
from tests.unit.tuning.builders import HEAP, advice_from_runs, configuration, job_mix, simulated_run


def test_jobs_are_ranked_by_lost_core_hours_and_a_failure_loses_its_whole_run():
    busy, idle = job_mix(16, 4)
    failed, unused, least = advice_from_runs(
        [busy, idle, simulated_run(configuration(), name="broken", error=HEAP)]
    ).losses
    assert (failed.job, failed.causes["OutOfMemory"]) == ("broken", pytest.approx(17 * 110 / 3600, rel=0.001))
    assert failed.lost_core_hours == failed.core_hours
    assert (unused.job, unused.lost_core_hours) == ("job1", pytest.approx((16 * 110 - 400) / 3600, rel=0.001))
    assert least.lost_core_hours == pytest.approx(160 / 3600, rel=0.001)


def test_cores_are_idle_where_no_task_ran_but_not_where_the_log_has_dropped_its_tasks():
    (busy,) = job_mix(16)
    (shell,) = advice_from_runs([replace(busy, tasks=[], stages=[])]).losses
    assert shell.lost_core_hours == pytest.approx(16 * 110 / 3600, rel=0.001)
    assert not advice_from_runs([replace(busy, tasks=busy.tasks[:1], compacted=True)]).problems


def test_quota_follows_the_peak_of_demand_and_a_queue_its_usual_level():
    def at(namespace, *days):
        settings = {"spark.kubernetes.namespace": namespace}
        return [
            simulated_run(configuration(2, 2), day, name=f"{namespace}{n}", settings=settings)
            for n, day in enumerate(days)
        ]

    many, few = advice_from_runs(
        at("a", *range(20), 0, 0) + at("b", 0), prices={"coreHour": 2, "gibHour": 1}
    ).namespaces
    assert (many.quota.cores, many.quota.pods, many.queue.cores, many.queue.memory_gib) == (18, 11, 5, 19)
    assert (few.namespace, few.quota, few.core_hours) == ("b", None, pytest.approx(5 * 110 / 3600, rel=0.001))
    assert few.cost == pytest.approx(2 * few.core_hours + few.memory_gib_hours, rel=0.001)


def test_a_node_is_slow_only_across_several_jobs():
    shape = {"config": configuration(3, 1), "seconds": 1, "slow": {"node-1": 2}}
    (slow,) = advice_from_runs(job_mix(40, 40, 40, **shape)).slow_nodes
    assert (slow.node, slow.slowed_jobs, slow.slowdown) == ("node-1", 3, 2)
    (one_job,) = job_mix(40, **shape)
    assert not advice_from_runs([replace(one_job, id=str(number)) for number in range(5)]).slow_nodes
    assert not advice_from_runs(job_mix(40, 40, 40, settings={"spark.master": "k8s://x"}, **shape)).slow_nodes


def test_a_folder_of_real_logs_needs_no_cluster(logs, tmp_path):
    for name in ("small_files_read", "missing_statistics", "healthy_sum", "failed_cast"):
        shutil.copy(logs.parent / f"planted/{name}.zstd", tmp_path)
    shutil.copy(tmp_path / "healthy_sum.zstd", tmp_path / "again.zstd")
    found = command("none", "advise", tmp_path, "--workers", "1", "-o", "json").json
    assert found["runs"] == 4
    subjects = {problem["reason"]: problem["subject"] for problem in found["problems"]}
    assert subjects["MissingStatistics"].startswith("table ") and "/" in subjects["SmallFiles"]
    (tmp_path / "notes.txt").write_text("not a log")
    printed = command("none", "advise", tmp_path, "--core-price", "0.04", "--max-loss", "5 %")
    assert ("notes.txt" in printed.err, printed.status, "COST" in printed.out) == (True, 0, True)
    assert "too little history" in command("none", "advise", tmp_path, "--since", "2999-01-01").out


@pytest.mark.parametrize(("option", "value"), [("--max-loss", "-1"), ("--core-price", "nan"), ("--since", "soon")])
def test_a_bad_option_is_named(logs, option, value):
    assert option in command("none", "advise", logs, option, value).refusal
