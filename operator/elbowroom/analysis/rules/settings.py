"""Adds to each finding's advice the Spark properties that would do as well, unless they contradict other advice."""

from collections.abc import Sequence

from msgspec.structs import replace

from elbowroom.analysis.finding import Finding, Reason
from elbowroom.analysis.rules.context import RuleContext
from elbowroom.analysis.spark_conf import settings_in_code

# A setting applies to the whole job. One that merges partitions or broadcasts more would make these worse.
_MEMORY_REASONS = {Reason.OUT_OF_MEMORY, Reason.SPILL, Reason.GC_PRESSURE, Reason.LARGE_PARTITIONS}
_AGGRAVATED = {
    Reason.TINY_TASKS: _MEMORY_REASONS,
    Reason.SHUFFLE_FETCH_WAIT: _MEMORY_REASONS,
    Reason.MISSED_BROADCAST: {Reason.OUT_OF_MEMORY, Reason.LARGE_BROADCAST},
}


def with_settings(context: RuleContext, findings: Sequence[Finding], others: Sequence[Finding]) -> list[Finding]:
    """Where two findings want different values of a setting, the costlier one gets its way."""
    in_code, reasons = settings_in_code(context.run), {finding.reason for finding in (*findings, *others)}
    taken: dict[str, str] = {}
    advised = []
    for finding in sorted(findings, key=lambda finding: -finding.lost_seconds):
        agrees = all(taken.get(name, value) == value for name, value in finding.settings.items())
        suits_the_job = agrees and reasons.isdisjoint(_AGGRAVATED.get(finding.reason, ()))
        settings = finding.settings if suits_the_job else {}
        taken |= settings
        advice = finding.advice
        if settings or (finding.settings and not advice):
            where = "the code" if in_code.keys() & settings.keys() else context.fields.spark_conf
            where = where if settings else "the code, for that query alone"
            listed = ", ".join(f"{name}={value}" for name, value in finding.settings.items())
            advice += f"{' Or set' if advice else 'Set'} {listed} in {where}."
        advised.append(replace(finding, advice=advice, settings=settings))
    return advised
