import shutil

import pytest
from msgspec.structs import replace

from elbowroom.analysis.interference.detector import load_detector
from elbowroom.api.advice import AdvicePolicy
from elbowroom.api.conf.parameters import Parameter
from elbowroom.api.tuning import Objective
from elbowroom.tuning.cluster.advice import advice_for
from elbowroom.tuning.cluster.from_logs import digest_of, history_from_digests
from tests.cluster.commands import command
from tests.unit.tuning.builders import HEAP, ran, setting


def advice(runs, **settings):
    digests = [digest_of(run, load_detector()) for run in runs]
    return advice_for(history_from_digests(digests, Objective()), AdvicePolicy.model_validate(settings))


def mix(*task_counts, had=None, **shape):
    return [ran(had or setting(), tasks=count, name=f"job{n}", **shape) for n, count in enumerate(task_counts)]


def cores_of(advised):
    return (advised.defaults.executors or 4) * (advised.defaults.cores or 4)


def test_jobs_are_ranked_by_lost_core_hours_and_a_failure_loses_its_whole_run():
    busy, idle = mix(16, 4)
    failed, unused, least = advice([busy, idle, ran(setting(), name="broken", error=HEAP)]).losses
    assert (failed.job, failed.causes["OutOfMemory"]) == ("broken", pytest.approx(17 * 110 / 3600, rel=0.001))
    assert failed.lost_core_hours == failed.core_hours
    assert (unused.job, unused.lost_core_hours) == ("job1", pytest.approx((16 * 110 - 400) / 3600, rel=0.001))
    assert least.lost_core_hours == pytest.approx(160 / 3600, rel=0.001)


def test_the_defaults_are_the_least_that_slow_no_job_beyond_the_cap():
    advised = advice(mix(2, 6, 3, 6)).defaults
    assert cores_of(advised) == 6
    assert advised.core_hours_saved_percent == pytest.approx(100 * (1 - 7 / 17), abs=4)
    assert (advised.held_back_by, len(advised.gainers + advised.losers)) == (["job1", "job3"], 4)


def test_a_looser_cap_trades_one_jobs_loss_for_the_others_gain():
    advised = advice(mix(2, 2, 2, 2, 2, 6), maxLossPercent=100).defaults
    assert cores_of(advised) == 4
    assert [(one.job, round(one.runtime_change_percent, -1)) for one in advised.losers[:1]] == [("job5", 90)]


def test_a_job_with_its_own_sizing_holds_nothing_back_and_the_hungriest_follower_sets_the_heap():
    own, hungry = ran(setting(20, 2, 4096), name="own", tasks=40), ran(setting(), name="hungry", tasks=1, peak=4000)
    advised = advice([*mix(1, 1, 1), own, hungry]).defaults
    assert (cores_of(advised), advised.defaults.configuration[Parameter.MEMORY]) == (4, 5120)
    assert "own" not in [one.job for one in advised.gainers + advised.losers]


def test_small_runs_cut_a_default_by_one_step_at_most():
    advised = advice(mix(1, 1, 1, had=setting(8, 4, 32768))).defaults
    assert (cores_of(advised), advised.defaults.configuration[Parameter.MEMORY]) == (8, 16384)


def test_the_defaults_leave_a_barrier_stage_its_slots():
    assert cores_of(advice(mix(2, 2, 2, 2, 2, 6, barrier=True), maxLossPercent=100).defaults) == 6


def test_the_heap_must_serve_the_hungriest_recorded_run_and_not_only_the_latest():
    month = [ran(setting(), day, name="job0", tasks=1, peak=600 if day else 4000) for day in range(8)]
    assert advice([*month, *mix(1, 1, 1)[1:]]).defaults.defaults.configuration[Parameter.MEMORY] == 5120


def test_an_overhead_that_is_a_share_of_the_heap_shrinks_with_it_and_is_still_enough():
    runs = mix(1, 1, 1, settings={"spark.executor.memoryOverheadFactor": "0.4"})
    for run in runs:
        del run.settings["spark.executor.memoryOverhead"]
        run.executors[0].peak_resident_bytes = (600 + 2000) * 1024**2
    advised = advice(runs).defaults.defaults.configuration
    assert advised.get(Parameter.OVERHEAD, 0.4 * advised.get(Parameter.MEMORY, 8192)) >= 1.2 * 2000


def test_cores_are_idle_where_no_task_ran_but_not_where_the_log_has_dropped_its_tasks():
    (busy,) = mix(16)
    (shell,) = advice([replace(busy, tasks=[], stages=[])]).losses
    assert shell.lost_core_hours == pytest.approx(16 * 110 / 3600, rel=0.001)
    assert not advice([replace(busy, tasks=busy.tasks[:1], compacted=True)]).problems


def test_defaults_that_suit_are_kept_and_too_little_history_is_said():
    assert advice(mix(16, 16, 16, peak=7500)).defaults.message.startswith("Keep the defaults")
    few = advice(mix(1, 1)).defaults
    assert (few.defaults, "too little history" in few.message) == (None, True)
    assert "too little history" in advice([]).message


def test_quota_follows_the_peak_of_demand_and_a_queue_its_usual_level():
    def at(namespace, *days):
        settings = {"spark.kubernetes.namespace": namespace}
        return [ran(setting(2, 2), day, name=f"{namespace}{n}", settings=settings) for n, day in enumerate(days)]

    many, few = advice(at("a", *range(20), 0, 0) + at("b", 0), prices={"coreHour": 2, "gibHour": 1}).namespaces
    assert (many.quota.cores, many.quota.pods, many.queue.cores, many.queue.memory_gib) == (18, 11, 5, 19)
    assert (few.namespace, few.quota, few.core_hours) == ("b", None, pytest.approx(5 * 110 / 3600, rel=0.001))
    assert few.cost == pytest.approx(2 * few.core_hours + few.memory_gib_hours, rel=0.001)


def test_a_node_is_slow_only_across_several_jobs():
    shape = {"had": setting(3, 1), "seconds": 1, "slow": {"node-1": 2}}
    (slow,) = advice(mix(40, 40, 40, **shape)).slow_nodes
    assert (slow.node, slow.slowed_jobs, slow.slowdown) == ("node-1", 3, 2)
    (one_job,) = mix(40, **shape)
    assert not advice([replace(one_job, id=str(number)) for number in range(5)]).slow_nodes
    assert not advice(mix(40, 40, 40, settings={"spark.master": "k8s://x"}, **shape)).slow_nodes


def test_a_folder_of_real_logs_needs_no_cluster(logs, tmp_path):
    for name in ("small_files_read", "missing_statistics", "healthy_sum", "failed_cast"):
        shutil.copy(logs.parent / f"planted/{name}.zstd", tmp_path)
    shutil.copy(tmp_path / "healthy_sum.zstd", tmp_path / "again.zstd")
    found = command("none", "advise", tmp_path, "--workers", "1", "-o", "json").json
    assert found["runs"] == 4
    subjects = {one["reason"]: one["subject"] for one in found["problems"]}
    assert subjects["MissingStatistics"].startswith("table ") and "/" in subjects["SmallFiles"]
    (tmp_path / "notes.txt").write_text("not a log")
    printed = command("none", "advise", tmp_path, "--core-price", "0.04", "--max-loss", "5 %")
    assert ("notes.txt" in printed.err, printed.status, "COST" in printed.out) == (True, 0, True)
    assert "too little history" in command("none", "advise", tmp_path, "--since", "2999-01-01").out


@pytest.mark.parametrize(("option", "value"), [("--max-loss", "-1"), ("--core-price", "nan"), ("--since", "soon")])
def test_a_bad_option_is_named(logs, option, value):
    assert option in command("none", "advise", logs, option, value).refusal
