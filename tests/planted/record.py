"""Runs jobs with real Spark and keeps their event logs: `python -m tests.planted.record NAME...`.

A job is the PySpark script `jobs/NAME.py`. It runs in an empty folder, on `local[2]`. Two comment lines change that:

    # submit: --master local-cluster[2,1,1024] --conf spark.sql.adaptive.enabled=false
    # prepare

With the second, the script first runs unrecorded in the same folder, with the argument `prepare`, to write its input.
"""

import argparse
import json
import re
import shlex
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import zstandard

from lab.local_spark import last_log, logging_options, prepare_scratch, submit
from lab.programs import java_home, spark_home

JOBS = Path(__file__).with_name("jobs")
RECORDINGS = Path(__file__).parents[1] / "data" / "planted"
TIMEOUT_SECONDS = 240


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="+", metavar="NAME", help="a job's name, or the path of a script")
    parser.add_argument("--into", type=Path, default=RECORDINGS, help="the folder for the logs")
    options = parser.parse_args()
    scripts = [Path(job) if job.endswith(".py") else JOBS / f"{job}.py" for job in options.jobs]
    if missing := [str(script) for script in scripts if not script.is_file()]:
        parser.error(f"there is no {', '.join(missing)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Or Spark would be left running.
    options.into.mkdir(parents=True, exist_ok=True)
    if missed := [script.stem for script in scripts if not _save(script, options.into)]:
        sys.exit(f"not recorded: {', '.join(missed)}")


def _save(script, folder):
    log, status, output = record(script)
    if status or not log:
        print(output[-1500:], file=sys.stderr)
    if log:
        size = (folder / f"{script.stem}.zstd").write_bytes(zstandard.compress(log.encode(), 19))
    print(f"{script.stem}: exit status {status}, {f'{size // 1024} KiB' if log else 'no event log'}", flush=True)
    return bool(log)


def record(script):
    """Runs a job, and returns its event log (empty if it wrote none), its exit status and its output."""
    source = script.read_text()
    options = shlex.split(" ".join(re.findall(r"^# submit:(.*)$", source, re.MULTILINE)))
    with tempfile.TemporaryDirectory(prefix="planted-") as name:
        scratch = Path(name)
        prepare_scratch(scratch)
        shutil.copy(script, scratch)
        if re.search(r"^# prepare$", source, re.MULTILINE):
            status, output = submit(scratch, [script.name, "prepare"], TIMEOUT_SECONDS)
            if status:
                return "", status, output
        arguments = ["--name", script.stem, *logging_options(scratch), *options, script.name]
        status, output = submit(scratch, arguments, TIMEOUT_SECONDS)
        if not (file := last_log(scratch)):
            return "", status, output
        log = "".join(map(_compact, file.read_text().splitlines(keepends=True)))
        return _without_paths(log, scratch), status, output


def _compact(line):
    """Drops the machine's description, and the accumulables that repeat a task's metrics."""
    try:
        event = json.loads(line)
    except ValueError:  # The last line of a driver that died.
        return line
    for key in ("JVM Information", "Hadoop Properties", "System Properties", "Metrics Properties", "Classpath Entries"):
        if key in event:
            event[key] = {}
    if task := event.get("Task Info"):
        task["Accumulables"] = [
            accumulable
            for accumulable in task["Accumulables"]
            if not accumulable.get("Name", "").startswith("internal.")
        ]
    return json.dumps(event, separators=(",", ":"), ensure_ascii=False) + "\n"


def _without_paths(log, scratch):
    replacements = {
        scratch / "spark": "/opt/spark",
        scratch: "/job",
        spark_home(): "/opt/spark",
        java_home(): "/opt/java",
        sys.prefix: "/opt/python",
        sys.base_prefix: "/opt/python",
    }
    for path, neutral in replacements.items():
        log = re.sub(rf"{re.escape(str(path))}\b", neutral, log)
    return log


if __name__ == "__main__":
    main()
