from benchmarks.density.dataset import KINDS, TASKS, Job, Recording, Setup, Trial, setups
from benchmarks.density.job import expected_result
from benchmarks.density.score import figures


def trial(setup, *spans, result=None):
    common = {"state": "COMPLETED", "cpu_request": 1, "task_seconds": 1, "cpu_seconds": 1, "resizes": 0, "moves": 0}
    jobs = [
        Job(kind=kind, scheduled=start, ended=end, result=result or expected_result(TASKS, kind.rows), **common)
        for kind, (start, end) in zip(KINDS, spans, strict=False)
    ]
    return Trial(setup=setup, released=0, jobs=jobs, stolen=0)


def test_each_job_is_compared_with_its_own_kind_under_full_requests():
    trials = [
        trial(Setup.FULL, (0, 100), (100, 150)),
        trial(Setup.HALVED, (0, 100), (0, 75), result="RESULT wrong"),
        trial(Setup.ELBOWROOM, (0, 120), (0, 50)),
    ]
    assert figures([Recording(repeat=1, trials=trials)]) == {
        "throughput_gain": 1.25,
        "worst_slowdown": 1.2,
        "throughput_gain_by_halving": 1.5,
        "worst_slowdown_by_halving": 1.5,
        "failed_jobs": 2,
    }


def test_each_set_up_comes_first_once():
    assert {setups(repeat)[0] for repeat in (1, 2, 3)} == set(Setup)
