from benchmarks.risk import dataset as risk_records
from benchmarks.risk.score import fit_calibration, rate_runs
from elbowroom.scheduling.thresholds import SLOWDOWN_CALIBRATION


def test_the_risk_on_a_full_cpu_grows_with_the_neighbours_request():
    cases = [
        rated
        for recording in risk_records.load_recordings().values()
        for rated in rate_runs(recording)
        if rated.node_cpu > 0.9
    ]
    found = {
        rated.case.episode.trial.loads[0].strength: rated.risk for rated in cases if rated.case.workload == "store_scan"
    }
    risks = [found[strength] for strength in ("meek", "light", "even", "heavy")]
    assert [risk.level for risk in risks] == ["Medium", "High", "High", "High"]
    assert risks[1].slowdown < risks[2].slowdown < risks[3].slowdown


def test_the_calibration_is_the_one_that_fits_the_development_batches():
    recordings = risk_records.load_recordings()
    cases = [rated for name in ("development", "development-2") for rated in rate_runs(recordings[name])]
    assert abs(fit_calibration(cases) - SLOWDOWN_CALIBRATION) < 0.06
