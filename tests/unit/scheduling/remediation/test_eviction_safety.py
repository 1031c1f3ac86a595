import json

import pytest
import zstandard
from msgspec.structs import replace

from elbowroom.errors import InputError
from elbowroom.scheduling.remediation.eviction_safety import eviction_hazard
from elbowroom.spark.driver_state import decode_driver_state, decode_resilience
from elbowroom.spark.rest import decode_executors
from tests.paths import DATA

RECORDINGS = DATA / "executor_loss"
REASONS = {
    "first_map_stage-3.5.6": None,
    "map_stage_after_a_finished_query-3.5.6": None,
    "collect-3.5.6": None,
    "collect-4.3.0": None,
    "file_write-3.5.6": None,
    "file_write-4.3.0": None,
    "salted_map_stage-4.3.0": None,
    "salted_map_stage-3.5.6": "ShuffleOutputInUse",
    "salted_result_stage-3.5.6": "ShuffleOutputInUse",
    "salted_result_stage-4.3.0": "ShuffleOutputInUse",
    "foreach-3.5.6": "SideEffects",
    "barrier-3.5.6": "BarrierStage",
    "local_checkpoint-3.5.6": "CachedBlocks",
}
CELEBORN = {"spark.shuffle.manager": "org.apache.spark.shuffle.celeborn.SparkShuffleManager"}
UNIFFLE = {"spark.shuffle.manager": "org.apache.spark.shuffle.RssShuffleManager"}
CHECKSUM = "spark.sql.shuffle.orderIndependentChecksum"
CHECKSUMS = {f"{CHECKSUM}.enabled": "TRUE", f"{CHECKSUM}.enableFullRetryOnMismatch": "true"}
DECOMMISSIONING = {"spark.decommission.enabled": "true", "spark.storage.decommission.enabled": "true"}


def recording(name):
    return json.loads(zstandard.decompress((RECORDINGS / f"{name}.json.zst").read_bytes()))


def state(name, settings=None, version=None, stages=lambda stages: stages):
    replies = recording(name)["replies"]
    replies["environment"]["sparkProperties"] += (settings or {}).items()
    replies[""]["attempts"][0] |= {"appSparkVersion": version} if version is not None else {}
    replies["stages"] = stages(replies["stages"])
    raw = {path: json.dumps(reply).encode() for path, reply in replies.items()}
    resilience = decode_resilience(raw["environment"], raw[""])
    return decode_driver_state(raw["stages"], raw["jobs"], decode_executors(raw["allexecutors"]), resilience, 2e9)


def reason(driver, **changes):
    executor = next(executor for executor in driver.executors if executor.id == "0")
    refusal = eviction_hazard(driver, replace(executor, **changes))
    return refusal and refusal[0]


def each(**fields):
    return lambda stages: [stage | fields for stage in stages]


@pytest.mark.parametrize(("name", "expected"), REASONS.items())
def test_real_jobs_are_evicted_only_where_losing_an_executor_did_no_harm(name, expected):
    assert reason(state(name)) == expected
    assert (recording(name)["outcome"] == "right") == (expected is None)


def test_a_limit_that_is_set_in_code_is_read():
    assert recording("one_task_failure_allowed-3.5.6")["outcome"] == "failed"
    assert state("one_task_failure_allowed-3.5.6").resilience.max_task_failures == 1


@pytest.mark.parametrize(
    ("version", "settings", "is_safe"),
    [
        ("4.0.1", CHECKSUMS, False),
        ("4.1.0", {}, False),
        ("4.1.0", CHECKSUMS, True),
        ("4.3.0-amzn-1", {}, True),
        ("", CHECKSUMS, False),
        ("4.3.0", {f"{CHECKSUM}.enableFullRetryOnMismatch": "false"}, False),
        ("4.3.0", {"spark.plugins": "com.nvidia.spark.SQLPlugin"}, False),
    ],
)
def test_checksums_count_only_where_they_are_in_effect(version, settings, is_safe):
    assert (reason(state("salted_map_stage-4.3.0", settings, version)) is None) == is_safe


@pytest.mark.parametrize(
    ("version", "algorithm", "expected"),
    [("3.5.1", "1", "OutputCommit"), ("3.5.2", "1", None), ("4.0.1", "2", "OutputCommit")],
)
def test_a_writer_stays_where_a_lost_commit_cannot_be_retried(version, algorithm, expected):
    settings = {"spark.hadoop.mapreduce.fileoutputcommitter.algorithm.version": algorithm}
    assert reason(state("file_write-3.5.6", settings, version)) == expected


def test_a_writer_that_counts_records_and_no_bytes_is_taken_for_a_database_writer():
    assert reason(state("file_write-3.5.6", stages=each(outputBytes=0))) == "SideEffects"


@pytest.mark.parametrize("settings", [CELEBORN, UNIFFLE])
def test_a_remote_shuffle_service_counts_unless_it_fell_back_to_local_files(settings):
    assert reason(state("salted_result_stage-3.5.6", settings, stages=each(shuffleLocalBytesRead=0))) is None
    assert reason(state("salted_result_stage-3.5.6", settings)) == "ShuffleOutputInUse"


def test_decommissioning_proves_nothing():
    assert reason(state("salted_result_stage-3.5.6", DECOMMISSIONING)) == "ShuffleOutputInUse"
    assert reason(state("local_checkpoint-3.5.6", DECOMMISSIONING)) == "CachedBlocks"


def test_a_stage_with_a_parent_reads_it_even_before_any_bytes_show():
    assert reason(state("salted_result_stage-3.5.6", stages=each(shuffleReadBytes=0))) == "ShuffleOutputInUse"


@pytest.mark.parametrize("newcomer", [{"added": 1.9e9}, {"shuffle_write_bytes": 0}])
def test_an_executor_that_wrote_none_of_the_shuffle_may_go_unless_blocks_were_migrated_to_it(newcomer):
    driver = state("salted_result_stage-3.5.6", DECOMMISSIONING)
    assert reason(driver, **newcomer) is None
    decommissioned = replace(driver.executors[0], id="7", removed=1.95e9)
    assert reason(replace(driver, executors=[*driver.executors, decommissioned]), **newcomer) == "ShuffleOutputInUse"


def test_a_finished_query_counts_while_its_result_may_be_cached():
    driver = state("map_stage_after_a_finished_query-3.5.6")
    caching = [replace(executor, cached_blocks=int(executor.id != "0")) for executor in driver.executors]
    assert reason(replace(driver, executors=caching)) == "ShuffleOutputInUse"


def test_stages_that_the_driver_has_dropped_may_be_anything():
    dropped = state("map_stage_after_a_finished_query-3.5.6", stages=lambda all_: [s for s in all_ if s["stageId"]])
    assert reason(dropped) == "ShuffleOutputInUse"


def test_a_finished_map_stage_may_have_been_a_barrier_stage():
    def small_first(stages):
        return [stage | ({} if stage["stageId"] else {"numTasks": 2}) for stage in stages]

    assert reason(state("map_stage_after_a_finished_query-3.5.6", stages=small_first)) == "BarrierStage"


def test_a_redacted_setting_is_not_taken_for_its_default():
    with pytest.raises(InputError):
        state("collect-3.5.6", {"spark.decommission.enabled": "*********(redacted)"})
