"""Renders a run's story as one HTML page, which may load nothing and run only its own script."""

import base64
import gzip
import hashlib
import re
from importlib.resources import files
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from elbowroom.analysis.breakdown import time
from elbowroom.analysis.breakdown.time import break_down
from elbowroom.analysis.tasks import task_table_if_any
from elbowroom.cli.html import wording
from elbowroom.cli.html.bars import has_failed
from elbowroom.cli.html.columns import Clean
from elbowroom.cli.html.departures import departures_of, last_stay
from elbowroom.cli.html.scaling import scaling_of
from elbowroom.cli.html.stages import queries_of, stage_rows
from elbowroom.cli.html.story import Story
from elbowroom.cli.html.timeline import timeline_of
from elbowroom.cli.html.verdict import verdict_of
from elbowroom.text import counted, printable
from elbowroom.units import format_duration

_SCRIPTS = ("format.js", "model.js", "view.js", "draw.js", "lanes.js", "details.js", "main.js")
_LONGEST_TEXT = 1000


def page_of(story: Story) -> str:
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
    environment.globals.update(words=time)
    environment.filters.update(
        capitalised=wording.capitalised,
        clock=wording.clock,
        counted=counted,
        cut=clean,
        duration=wording.duration,
        estimate=format_duration,
        listing=wording.listing,
        no_folders=wording.no_folders,
        share=wording.share,
        thousands="{:,}".format,
        tick=wording.tick,
        title_of=wording.title_of,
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
