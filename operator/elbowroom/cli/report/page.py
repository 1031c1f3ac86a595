"""Renders a report as one HTML page. Its Content-Security-Policy lets it load nothing and run only its own script."""

import base64
import gzip
import hashlib
import re
from importlib.resources import files
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup
from msgspec import Struct

from elbowroom.analysis.advice import format_bytes, format_seconds
from elbowroom.analysis.breakdown.time import (
    CAUSE_LABELS,
    COMPONENT_LABELS,
    RunBreakdown,
    StageBreakdown,
    break_down,
    label_wall_time,
)
from elbowroom.analysis.cores import core_utilization
from elbowroom.analysis.spark_conf import task_heap
from elbowroom.analysis.tasks import TaskTable, task_table_if_any
from elbowroom.cli.output import abbreviate, duration_change
from elbowroom.cli.report import formatting
from elbowroom.cli.report.model import RunReport, departures_of, last_skipped_move, verdict_of
from elbowroom.cli.report.queries import query_rows
from elbowroom.cli.report.scaling import scaling_chart
from elbowroom.cli.report.tables import StageData, executor_rows, setting_rows, stage_data
from elbowroom.cli.report.timeline import Sanitizer, has_failed, timeline_of
from elbowroom.spark.run import Query, Run
from elbowroom.text import capitalised, counted, printable
from elbowroom.units import format_duration

_SCRIPTS = ("format.js", "model.js", "view.js", "draw.js", "lanes.js", "details.js", "main.js")
_MAX_TEXT_LENGTH = 1000
_MAX_STAGE_ROWS = 100
_MAX_QUERIES = 2


class _StageRow(Struct, frozen=True, kw_only=True):
    """A row of the stage table. The sizes of its bar are percentages of the longest stage's duration."""

    stage: StageBreakdown
    failure: str | None
    data: StageData
    shares: dict[str, float]  # By resource, or "unexplained".
    length: float


def render_page(report: RunReport) -> str:
    run = report.run

    def sanitize(text: str, limit: int) -> str:
        return printable(report.secrets.masked(re.sub(r"\s+", " ", text[: 10 * limit])), limit)

    table = task_table_if_any(run)
    breakdown = break_down(table) if table else None
    departures = departures_of(report)
    timeline = timeline_of(report, table, breakdown, departures, sanitize)
    style, script = _static("page.css"), "".join(map(_static, _SCRIPTS))
    template = _environment(sanitize).get_template("page.html")
    return template.render(
        report=report,
        run=run,
        verdict=verdict_of(report),
        failed_tasks=sum(map(has_failed, run.tasks)),
        timeline=timeline,
        departures=departures,
        skipped_move=last_skipped_move(report),
        queries_of=lambda finding: _queries_of(run, finding.stages),
        breakdown=breakdown,
        stages=_stage_rows(table, breakdown) if table and breakdown else [],
        queries=query_rows(run, report.findings),
        executors=executor_rows(table) if table else [],
        heap=task_heap(run),
        settings=setting_rows(run, report.secrets),
        utilization=core_utilization(run),
        scaling=scaling_chart(table) if table else None,
        style=Markup(style),
        script=Markup(script),
        packed=Markup(_pack(timeline.data) if timeline else ""),
        policy=Markup(_content_security_policy(style, script)),
    )


def _environment(sanitize: Sanitizer) -> jinja2.Environment:
    def finalize(value: object) -> object:
        """Sanitizes every string that a template prints, so that no template can forget to."""
        return sanitize(value, _MAX_TEXT_LENGTH) if isinstance(value, str) and not isinstance(value, Markup) else value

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
        duration_change=duration_change,
    )
    environment.filters.update(
        abbreviate=abbreviate,
        capitalised=capitalised,
        counted=counted,
        cut=sanitize,
        duration=format_duration,
        percentage=formatting.percentage,
        precise_duration=formatting.precise_duration,
        size=format_bytes,
        task_duration=format_seconds,
        thousands="{:,}".format,
        tick_label=formatting.tick_label,
        title_of=formatting.title_of,
        utc_time=formatting.utc_time,
    )
    return environment


def _stage_rows(table: TaskTable, breakdown: RunBreakdown) -> list[_StageRow]:
    """The longest stages, longest first."""
    pairs = zip(breakdown.stages, table.stages, table.rows, strict=True)
    longest = sorted(pairs, key=lambda pair: -pair[0].seconds)[:_MAX_STAGE_ROWS]
    scale = 100 / max(longest[0][0].seconds, 1e-3)
    rows = []
    for stage, record, tasks in longest:
        spent = {str(resource): seconds for resource, seconds in stage.ideal_seconds.items()}
        spent["unexplained"] = stage.unexplained_seconds
        # Consecutive tasks on a core overlap a little, so their total can exceed the stage's duration.
        fit = scale * min(stage.seconds / max(sum(spent.values()), 1e-3), 1)
        row = _StageRow(
            stage=stage,
            failure=record.failure,
            data=stage_data(table, tasks),
            shares={resource: seconds * fit for resource, seconds in spent.items()},
            length=stage.seconds * scale,
        )
        rows.append(row)
    return rows


def _queries_of(run: Run, stages: list[int]) -> list[Query]:
    """The first few SQL queries that ran any of these stages."""
    ids = set(stages)
    return [query for query in run.queries if query.description and not ids.isdisjoint(query.stages)][:_MAX_QUERIES]


def _static(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text(encoding="utf-8")


def _pack(data: dict[str, Any]) -> str:
    return base64.b64encode(gzip.compress(msgspec.json.encode(data), compresslevel=6, mtime=0)).decode()


def _content_security_policy(style: str, script: str) -> str:
    def source(text: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

    return (
        f"default-src 'none'; style-src {source(style)}; script-src {source(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    )
