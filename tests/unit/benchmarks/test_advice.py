from benchmarks.advice.cases import CASES, follow
from benchmarks.advice.record import RECORDS, Trial
from benchmarks.advice.score import score
from benchmarks.recording import read_records


def test_the_recordings_followed_the_advice_that_is_printed_today():
    trials = read_records(RECORDS, Trial)
    assert sorted(trial.case for trial in trials) == sorted([*CASES, *CASES])
    assert [trial.case for trial in trials if trial.seconds_after and score(trial)["saved"] is None] == []


def test_only_the_first_alternative_that_can_be_applied_is_followed():
    case = CASES["small-heap-aggregation"]
    fixed = follow(case, "Raise spark.driver.memory from 600MiB to 2g. Or set spark.sql.shuffle.partitions=8 in it.")
    assert fixed.settings == case.settings | {"spark.driver.memory": "2g"}
    assert follow(case, "Think of something.") is None
