import msgspec

from elbowroom.api.advice import RightSizingSavings
from elbowroom.api.summaries import DiagnosisSummary, SavingsSummary
from elbowroom.cli.top import job_losses, running_applications
from tests.builders import START
from tests.unit.cli.builders import diagnosis, finding


def test_running_applications_come_by_loss_then_by_lateness_then_by_age():
    running = [
        diagnosis("young", "Pending", 5),
        diagnosis("old", "Running", 9000),
        diagnosis("late", "Running", 200, prediction={"estimate": {"seconds": 100}}),
        diagnosis("slowed", "Running", 50, findings=[finding("CPUContention", 20)]),
        diagnosis("ended", "Completed", 50, findings=[finding("CPUContention", 40)]),
    ]
    rows = running_applications(msgspec.convert(running, list[DiagnosisSummary]), START)
    assert [row.application for row in rows] == ["slowed", "late", "old", "young"]


def test_a_failed_run_loses_its_whole_time_only_once():
    failed = diagnosis("etl", "Failed", findings=[finding("OutOfMemory", 60, fatal=True), finding("Spill", 50)])
    (row,) = job_losses([msgspec.convert(failed, DiagnosisSummary)], 0)
    assert (row.lost_seconds, row.cause) == (60, "OutOfMemory")


def test_savings_are_added_up_and_priced():
    runs = [SavingsSummary(saved_core_seconds=7200), None, SavingsSummary(savable_core_seconds=36_000)]
    assert RightSizingSavings.total(runs, 0.04).message == (
        "Right-sizing saved 2.00 core-hours, worth 0.08. "
        "Turning rightSizing on everywhere would have saved 10.00 core-hours, worth 0.40."
    )
    assert (RightSizingSavings.total(runs, None).saved_cost, RightSizingSavings.total([None], 1)) == (None, None)
