"""Runs of any size, and a reader for the pages made of them."""

import base64
import gzip
import json
import random
from collections import Counter
from html.parser import HTMLParser

import zstandard

from elbowroom.analysis.finding import Diagnosis, Finding
from elbowroom.cli.report.model import merge_diagnoses
from elbowroom.cli.report.page import render_page
from elbowroom.spark.run import Executor, Run, Stage, Task
from tests.builders import COMPUTING, START
from tests.paths import DATA

STEERED_LOG = DATA / "report/steered.zstd"
STEERED_DIAGNOSIS = STEERED_LOG.with_suffix(".yaml")
HOSTILE = "</script></title><img src=x onerror=alert(1)>\"'{{7*7}}"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.attributes, self.sections = Counter(), [], {}
        self._section = self.data = None
        self._is_data = False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements[tag] += 1
        self.attributes += attributes
        self._is_data = ("id", "timeline-data") in attributes
        if tag == "section":
            self._section = dict(attributes)["id"]

    def handle_endtag(self, tag):
        self._is_data = False
        if tag == "section":
            self._section = None

    def handle_data(self, text):
        if self._is_data:
            self.data = json.loads(gzip.decompress(base64.b64decode(text)))
        elif self._section and text.strip():
            self.sections[self._section] = " ".join([*self.sections.get(self._section, "").split(), *text.split()])


def html_of(run, *findings):
    return render_page(merge_diagnoses(run, Diagnosis(list(findings))))


def finding(reason, lost=10, **fields):
    usual = {"executors": ["1"], "stages": [0], "message": f"log's {reason}", "advice": "Change it."}
    return Finding(reason=reason, lost_seconds=lost, **usual | fields)


def large_run(tasks, executors=4, stages=1, cores=4):
    """Its figures are random, so that they pack no smaller than real ones."""
    chance, made, records, now = random.Random(0), [], [], START + 5
    for stage in range(stages):
        free = [now] * (executors * cores)
        for _ in range(tasks // stages):
            core, seconds = len(made) % len(free), round(chance.lognormvariate(0, 0.3), 3)
            times = {"launched": free[core], "finished": free[core] + seconds, "run_seconds": seconds}
            spent = {"cpu_seconds": seconds * chance.uniform(0.7, 0.9), "gc_seconds": seconds * chance.uniform(0, 0.05)}
            where = {"id": len(made), "stage": stage, "executor": str(core // cores + 1)}
            made.append(Task(**where, **times, **spent, input_bytes=chance.randrange(2**27)))
            free[core] += seconds
        lifetime = {"submitted": now, "completed": (now := max(free))}
        name = f"collect at job.py:{chance.getrandbits(64)}"
        records.append(Stage(id=stage, name=name, task_count=tasks // stages, operators=COMPUTING, **lifetime))
    fleet = [
        Executor(id=str(n + 1), host=f"10.0.{n // 250}.{n % 250}", cores=cores, added=START + 4)
        for n in range(executors)
    ]
    return Run(
        id="app", name="etl", started=START, ended=now + 1, complete=True, stages=records, executors=fleet, tasks=made
    )


def edited_log(log, target, edit):
    """`edit` changes each event in place."""
    with zstandard.open(log, "rt") as lines:
        events = list(map(json.loads, lines))
    for event in events:
        edit(event)
    target.write_text("".join(f"{json.dumps(event)}\n" for event in events))
    return target


def with_text_everywhere(text):
    """Puts it wherever a job's author can, and fails the job and its second task with it."""

    def edit(event):
        places = {"App Name", "App ID", "Spark Version", "Removed Reason", "description"}
        event.update(dict.fromkeys(places & event.keys(), text))
        for record, key in (("Stage Info", "Stage Name"), ("Executor Info", "Host")):
            event.get(record, {})[key] = text
        if event["Event"] == "SparkListenerTaskEnd" and event["Task Info"]["Task ID"] == 1:
            event["Task End Reason"] = {"Reason": "ExceptionFailure", "Class Name": "Error", "Description": text}
        if event["Event"] == "SparkListenerJobEnd":
            event["Job Result"] = {"Result": "JobFailed", "Exception": {"Message": text}}

    return edit
