"""Renders a run's story as one HTML page, which may load nothing and run only its own script."""

import base64
import gzip
import hashlib
import math
import re
from importlib.resources import files
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup
from msgspec import Struct

from elbowroom.analysis.breakdown.time import (
    CAUSE_LABELS,
    COMPONENT_LABELS,
    RunBreakdown,
    StageBreakdown,
    break_down,
    label_wall_time,
    signed_duration,
)
from elbowroom.analysis.tasks import TaskTable, task_table_if_any
from elbowroom.api.conf.properties import cores_per_task
from elbowroom.cli.report import formatting
from elbowroom.cli.report.bars import has_failed
from elbowroom.cli.report.departures import departures_of, last_stay
from elbowroom.cli.report.model import RunReport, verdict_of
from elbowroom.cli.report.timeline import Clean, timeline_of
from elbowroom.prediction.whatif import Scenario, WhatIf
from elbowroom.spark.run import Query, Run
from elbowroom.text import counted, printable
from elbowroom.units import format_duration

# MERGED: The longest stages, each with the query that ran it.

MOST_ROWS = 100
_MOST_QUERIES = 2


class StageRow(Struct, frozen=True, kw_only=True):
    stage: StageBreakdown
    failure: str | None
    query: str | None  # Its description, where that says more than the stage's name.
    shares: dict[str, float]  # Percentages of the longest stage's time, by resource or "unexplained".
    length: float  # Likewise.


def stage_rows(work: TaskTable, account: RunBreakdown) -> list[StageRow]:
    """Longest first."""
    descriptions: dict[int | None, str] = {query.id: query.description for query in work.run.queries}
    longest = sorted(zip(account.stages, work.stages, strict=True), key=lambda pair: -pair[0].seconds)[:MOST_ROWS]
    scale = 100 / max(longest[0][0].seconds, 1e-3)
    rows = []
    for stage, record in longest:
        spent = {str(key): value for key, value in stage.ideal_seconds.items()}
        spent["unexplained"] = stage.unexplained_seconds
        # Tasks overlap a little on a core, so their time spread evenly can exceed the stage's.
        fit = scale * min(stage.seconds / max(sum(spent.values()), 1e-3), 1)
        query = descriptions.get(record.query)
        row = StageRow(
            stage=stage,
            failure=record.failure,
            query=query if query != stage.name else None,
            shares={key: value * fit for key, value in spent.items()},
            length=stage.seconds * scale,
        )
        rows.append(row)
    return rows


def queries_of(run: Run, stages: list[int]) -> list[Query]:
    """The first few that ran any of these stages."""
    named = set(stages)
    return [query for query in run.queries if query.description and not named.isdisjoint(query.stages)][:_MOST_QUERIES]


# MERGED: The run replayed on fewer and more cores, placed on a chart whose coordinates are percentages.

_FACTORS = (0.25, 0.5, 1, 1.5, 2, 4, 8)
_TRUSTED_FACTOR = 2  # See the accuracy in docs/benchmarks.md.
_STEPS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200)
_MOST_STEPS = 5
_MARGIN = 6


class Point(Struct, frozen=True, kw_only=True):
    cores: int
    seconds: float
    factor: float  # Of the run's own cores.
    core_time: float  # Cores times seconds, over the run's own.
    x: float
    y: float

    @property
    def is_far(self) -> bool:
        return not 1 / _TRUSTED_FACTOR <= self.factor <= _TRUSTED_FACTOR


class Scaling(Struct, frozen=True, kw_only=True):
    cores: int  # The most that the run had at once.
    points: list[Point]
    gridlines: dict[float, float]  # From seconds to y.


def scaling_of(work: TaskTable) -> Scaling:
    model, per_task, measured = WhatIf(work), cores_per_task(work.run.settings), work.run.seconds
    counts = sorted({max(round(model.cores * factor / per_task), 1) * per_task for factor in _FACTORS})
    times = [measured if cores == model.cores else model.outcome(Scenario(cores=cores)).seconds for cores in counts]
    longest = max(*times, _STEPS[0])
    days = 86400 * math.ceil(longest / 86400 / _MOST_STEPS)
    step = next((step for step in _STEPS if longest <= step * _MOST_STEPS), days)
    lines = math.ceil(longest / step)

    def height(seconds: float) -> float:
        return round(100 - 100 * seconds / (lines * step), 2)

    points = [
        Point(
            cores=cores,
            seconds=seconds,
            factor=cores / model.cores,
            core_time=cores * seconds / (model.cores * measured) if measured else 1,
            x=round(_MARGIN + (100 - 2 * _MARGIN) * math.log(cores / counts[0], counts[-1] / counts[0]), 2),
            y=height(seconds),
        )
        for cores, seconds in zip(counts, times, strict=True)
    ]
    return Scaling(cores=model.cores, points=points, gridlines={n * step: height(n * step) for n in range(lines + 1)})


_SCRIPTS = ("format.js", "model.js", "view.js", "draw.js", "lanes.js", "details.js", "main.js")
_LONGEST_TEXT = 1000


def render_page(story: RunReport) -> str:
    run, masked = story.run, story.secrets.masked

    def clean(text: str, limit: int) -> str:
        return printable(masked(re.sub(r"\s+", " ", text[: 10 * limit])), limit)

    work = task_table_if_any(run)
    account = break_down(work) if work else None
    departures = departures_of(story)
    timeline = timeline_of(story, work, account, departures, clean)
    style, script = _static("page.css"), "".join(map(_static, _SCRIPTS))
    template = _environment(clean).get_template("page.html")
    return template.render(
        story=story,
        run=run,
        verdict=verdict_of(story),
        failed_tasks=sum(map(has_failed, run.tasks)),
        timeline=timeline,
        departures=departures,
        stay=last_stay(story),
        queries_of=lambda finding: queries_of(run, finding.stages),
        account=account,
        stages=stage_rows(work, account) if work and account else [],
        scaling=scaling_of(work) if work else None,
        style=Markup(style),
        script=Markup(script),
        packed=Markup(_packed(timeline.data) if timeline else ""),
        policy=Markup(_policy(style, script)),
    )


def _environment(clean: Clean) -> jinja2.Environment:
    def finalize(value: object) -> object:
        """Every text passes through here, so none can be forgotten."""
        return clean(value, _LONGEST_TEXT) if isinstance(value, str) and not isinstance(value, Markup) else value

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        cause_labels=CAUSE_LABELS,
        component_labels=COMPONENT_LABELS,
        label_wall_time=label_wall_time,
        signed_duration=signed_duration,
    )
    environment.filters.update(
        capitalised=formatting.capitalised,
        clock=formatting.clock,
        counted=counted,
        cut=clean,
        duration=formatting.duration,
        estimate=format_duration,
        listing=formatting.listing,
        no_folders=formatting.no_folders,
        share=formatting.share,
        thousands="{:,}".format,
        tick=formatting.tick,
        title_of=formatting.title_of,
    )
    return environment


def _static(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text(encoding="utf-8")


def _packed(data: dict[str, Any]) -> str:
    return base64.b64encode(gzip.compress(msgspec.json.encode(data), compresslevel=6, mtime=0)).decode()


def _policy(style: str, script: str) -> str:
    def source(text: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

    return (
        f"default-src 'none'; style-src {source(style)}; script-src {source(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    )
