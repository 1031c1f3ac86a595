"""Scores the recorded advice: the share that helped, and the median error of the estimated cost. It prints JSON."""

import json
from statistics import fmean, median
from typing import Any

from benchmarks.advice.cases import CASES
from benchmarks.advice.record import RECORDS, Trial, finding_of, working_seconds
from benchmarks.recording import read_records

# A smaller saving could be noise.
_MIN_SAVED_SHARE = 0.1
_MIN_SAVED_SECONDS = 1


def score(trial: Trial) -> dict[str, Any]:
    """A problem that is not found, or whose advice has changed since it was followed, counts as not helped."""
    finding, seconds = finding_of(trial.planted, CASES[trial.case].reason), working_seconds(trial.planted)
    is_followed = finding and finding.advice == trial.advice and trial.seconds_after is not None
    saved = seconds - (trial.seconds_after or 0) if is_followed else None
    return {
        "case": trial.case,
        "spark": trial.planted.spark_version,
        "seconds": round(seconds, 1),
        "estimated": finding and finding.lost_seconds,
        "saved": saved and round(saved, 1),
        "helped": bool(saved and saved >= max(_MIN_SAVED_SECONDS, _MIN_SAVED_SHARE * seconds)),
        "cost_error": round(abs(finding.lost_seconds - saved) / max(saved, 0.1), 2) if finding and saved else None,
    }


def main() -> None:
    trials = list(map(score, read_records(RECORDS, Trial)))
    errors = [trial["cost_error"] for trial in trials if trial["cost_error"] is not None]
    helped = round(fmean(trial["helped"] for trial in trials), 2)
    print(json.dumps({"trials": trials, "helped": helped, "cost_error": round(median(errors), 2)}, indent=2))


if __name__ == "__main__":
    main()
