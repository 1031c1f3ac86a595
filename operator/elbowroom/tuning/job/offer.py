"""As much of a job's tuning as admission needs."""

from pydantic import Field

from elbowroom.api.conf.setting import Knob, StoredSetting
from elbowroom.api.schema import Schema
from elbowroom.tuning.job.aim import Goal
from elbowroom.tuning.job.state import Evidence, Requirements, Step, Volume


class _Purpose(Schema):
    goal: Goal = Goal.WITHIN_DEADLINE
    deadline_seconds: float | None = None


class _Next(Schema):
    step: Step
    evidence: Evidence
    setting: StoredSetting


class Offer(Schema):
    aim: _Purpose
    written: StoredSetting
    own: StoredSetting
    program: str | None = None
    pinned: list[Knob] = Field(default_factory=list)
    best: StoredSetting | None = None
    fallback: StoredSetting | None = None
    volume: Volume = Volume()
    requirements: Requirements | None = None
    recommendation: _Next | None = None
