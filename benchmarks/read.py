"""Times whole `elbowroom diagnose` processes on large logs: against two other analysers, and at ten times the size."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import zstandard

from benchmarks.large_log import repeat_jobs
from lab.cache import CHECKOUT, LabError, cached, log_progress
from lab.programs import conda

COPIES = 2500
TASKS_IN_A_COPY = 41
SEED_LOG = CHECKOUT / "tests" / "data" / "logs" / "clean.zstd"
OURS = "elbowroom diagnose"

# A child's peak memory starts at its parent's, so the parent has to be small.
_LAUNCHER = """
import os, sys, time
began = time.perf_counter()
usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)[2]
with open(sys.argv[1], "w") as file:
    print(time.perf_counter() - began, usage.ru_maxrss, file=file)
"""

Command = Sequence[str | Path]


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="runs of each command; the median is reported")
    parser.add_argument("--only", choices=("rivals", "scale"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="elbowroom-bench-") as scratch:
        if options.only != "scale":
            compare_with_peers(Path(scratch), options.rounds)
        if options.only != "rivals":
            compare_sizes(Path(scratch), options.rounds)


def compare_with_peers(scratch: Path, rounds: int) -> None:
    ignis, advisor = install_peer("spark-ignis", "0.3.1"), install_peer("spark-advisor-cli", "0.1.21")
    log = write_log(scratch / "plain.json", COPIES)
    commands: dict[str, Command] = {
        OURS: diagnose(log),
        "spark-ignis": [ignis / "ignis", "analyze", log, "--output", "json"],
        # Its other modes send the log to an outside service.
        "spark-advisor-cli": [advisor / "spark-advisor", "analyze", log, "--mode", "static", "--format", "json"],
    }
    costs = time_commands(commands, rounds, scratch)
    require_all_tasks(scratch / OURS, COPIES)
    print_costs(f"{COPIES * TASKS_IN_A_COPY:,} tasks, {log.stat().st_size / 1e6:.0f} MB of plain text", costs)
    ours = costs.pop(OURS)
    speedup = min(cost.seconds for cost in costs.values()) / ours.seconds
    print_target(f"{speedup:.1f}x faster than the faster peer", "at least 3x", speedup >= 3)
    print_target(f"{ours.megabytes:.0f} MB at peak", "under 250 MB", ours.megabytes < 250)


def compare_sizes(scratch: Path, rounds: int) -> None:
    sizes = {f"{copies * TASKS_IN_A_COPY:,} tasks": copies for copies in (COPIES, 10 * COPIES)}
    commands = {name: diagnose(write_log(scratch / f"{copies}.zstd", copies)) for name, copies in sizes.items()}
    costs = time_commands(commands, rounds, scratch)
    for name, copies in sizes.items():
        require_all_tasks(scratch / name, copies)
    print_costs(f"{OURS} on zstd logs", costs)
    small, large = costs.values()
    growth = large.seconds / small.seconds
    print_target(f"{growth:.1f}x the time for 10x the tasks", "at most 10x", growth <= 10)
    print_target(f"{large.megabytes:.0f} MB at peak", "under 1000 MB", large.megabytes < 1000)


def install_peer(package: str, version: str) -> Path:
    python = conda("python312", "python=3.12", "pip") / "bin" / "python"
    requirement = f"{package}=={version}"

    def install(target: Path) -> None:
        subprocess.run([python, "-m", "venv", target], check=True)
        subprocess.run([target / "bin" / "pip", "install", "--quiet", requirement], check=True)

    return cached(package, requirement, install) / "bin"


def diagnose(log: Path) -> Command:
    return [Path(sys.executable).with_name("elbowroom"), "diagnose", log, "-o", "json"]


def write_log(path: Path, copies: int) -> Path:
    log_progress(f"writing {copies:,} copies of the seed log's jobs")
    with zstandard.open(SEED_LOG) as seed:
        chunks = repeat_jobs(seed.read(), copies)
    with zstandard.open(path, "wb") if path.suffix == ".zstd" else path.open("wb") as file:
        for chunk in chunks:
            file.write(chunk)
    return path


def time_commands(commands: dict[str, Command], rounds: int, outputs: Path) -> dict[str, Cost]:
    """Times each command. The commands alternate, so that other load on the machine affects them all alike."""
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for number in range(1, rounds + 1):
        for name, command in commands.items():
            costs[name].append(measure(command, outputs / name))
            log_progress(f"round {number} of {rounds}: {name} took {costs[name][-1].seconds:.1f}s")
    return {
        name: Cost(statistics.median(cost.seconds for cost in samples), max(cost.megabytes for cost in samples))
        for name, samples in costs.items()
    }


def measure(command: Command, output: Path) -> Cost:
    with output.open("wb") as file:
        launcher: Command = [sys.executable, "-S", "-c", _LAUNCHER, output.with_suffix(".cost")]
        subprocess.run([*launcher, *command], stdout=file, cwd=output.parent, check=True)
    seconds, peak = map(float, output.with_suffix(".cost").read_text().split())
    try:  # Not the exit status: spark-ignis uses that to say it found something.
        json.loads(output.read_bytes())
    except ValueError:
        raise LabError(f"{command[0]} gave no report") from None
    return Cost(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6)


def require_all_tasks(report: Path, copies: int) -> None:
    counted = json.loads(report.read_bytes())["application"]["tasks"]
    if counted != copies * TASKS_IN_A_COPY:
        raise LabError(f"elbowroom counted {counted} tasks of {copies * TASKS_IN_A_COPY}")


def print_costs(title: str, costs: dict[str, Cost]) -> None:
    print(f"\n{title}")
    for name, cost in costs.items():
        print(f"  {name:<20} {cost.seconds:6.1f} s {cost.megabytes:6.0f} MB")


def print_target(result: str, target: str, met: bool) -> None:
    print(f"  {'met   ' if met else 'MISSED'} {result} (target: {target})", flush=True)


if __name__ == "__main__":
    main()
