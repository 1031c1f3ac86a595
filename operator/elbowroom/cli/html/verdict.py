"""The few lines that come first: what happened, why, what it cost and what to change."""

from msgspec import Struct

from elbowroom.api.diagnosis import DiagnosisPhase
from elbowroom.cli.html.story import Story
from elbowroom.cli.html.wording import capitalised, duration, share, title_of
from elbowroom.text import counted
from elbowroom.units import format_duration


class Verdict(Struct, frozen=True, kw_only=True):
    tone: str  # "failed", "slowed", "unknown" or "healthy".
    headline: str
    cause: str
    cost: str | None = None
    advice: str | None = None


def verdict_of(story: Story) -> Verdict:
    run, took = story.run, duration(story.run.seconds)
    first = story.findings[0] if story.findings else None
    if run.failed:
        return Verdict(
            tone="failed",
            headline=f"Failed after {took}" + (f". {title_of(first.reason)}." if first else "."),
            cause=capitalised(first.message) if first else "The log does not say why.",
            cost=f"The whole run, {took}.",
            advice=first.advice if first else None,
        )
    is_stopped = story.status and story.status.phase is DiagnosisPhase.STOPPED
    outcome = "Stopped after" if is_stopped else "Finished in" if run.complete else "Unfinished after"
    if first:
        lost, rest = format_duration(first.lost_seconds), len(story.findings) - 1
        cost = f"About {lost}, {share(first.lost_seconds, run.seconds)} of the run."
        return Verdict(
            tone="slowed",
            headline=f"{outcome} {took}. {title_of(first.reason)} cost about {lost}.",
            cause=capitalised(first.message),
            cost=f"{cost} {capitalised(counted(rest, 'smaller finding'))} below." if rest else cost,
            advice=first.advice,
        )
    if story.inconclusive:
        cause = (
            f"There are no findings, but Elbowroom cannot tell whether neighbours slowed the run: {story.inconclusive}."
        )
        return Verdict(tone="unknown", headline=f"{outcome} {took}. Inconclusive.", cause=cause)
    if not run.tasks:
        return Verdict(
            tone="unknown", headline=f"{outcome} {took}.", cause="No task ended, so there is little to judge."
        )
    return Verdict(
        tone="healthy" if run.complete and not is_stopped else "unknown",
        headline=f"{outcome} {took}. No findings{'' if run.complete else ' so far'}.",
        cause="Nothing that Elbowroom checks for cost this run time that matters.",
    )
