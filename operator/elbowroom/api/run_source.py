"""Where a run's record comes from. This is apart from the CRD types, so reading a log need not import pydantic."""

from enum import StrEnum


class RunSource(StrEnum):
    """What a run is known from, in order of falling detail."""

    EVENT_LOG = "EventLog"
    REST_API = "RestApi"
    PODS = "Pods"
