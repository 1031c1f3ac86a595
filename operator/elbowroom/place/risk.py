"""How likely its neighbours are to slow an application, from the present load of the nodes that it could use."""

from collections.abc import Iterable, Mapping

from elbowroom.api.application import Application
from elbowroom.api.diagnosis import Risk, RiskLevel
from elbowroom.api.load import NodeLoad
from elbowroom.api.objects import Node
from elbowroom.api.resource import LONGEST_MESSAGE
from elbowroom.place.fit import rooms
from elbowroom.text import counted, printable


def rate_risk(application: Application, nodes: Iterable[Node], loads: Mapping[str, NodeLoad] | None) -> Risk:
    """`loads` is None where the controller's summary is missing or stale."""
    sizing = application.sizing
    if isinstance(sizing, str):
        return Risk(level=RiskLevel.UNKNOWN, message=sizing)
    if loads is None:
        return Risk(level=RiskLevel.UNKNOWN, message="the controller has published no recent node load")
    fitting = rooms(nodes, loads, application.constraints, sizing.cpu_request, sizing.memory_request)
    if not fitting:
        return Risk(level=RiskLevel.UNKNOWN, message="no node has room for an executor at present")
    known = [room for room in fitting if room.short_of_cpu is not None]
    if len(known) * 2 < len(fitting):
        message = f"no statistics from {len(fitting) - len(known)} of the {counted(len(fitting), 'node')} with room"
        return Risk(level=RiskLevel.UNKNOWN, message=message)
    short = sum(bool(room.short_of_cpu) for room in known)
    if len(known) == 1:
        message = f"the one node that fits is {'' if short else 'not '}short of CPU"
    else:
        message = f"{short or 'none'} of the {len(known)} nodes that fit {'are' if short > 1 else 'is'} short of CPU"
    if not short:
        return Risk(level=RiskLevel.LOW, message=message)
    calm_room = sum(room.executors for room in known if not room.short_of_cpu)
    if calm_room >= sizing.executors:
        return Risk(level=RiskLevel.MEDIUM, message=message)
    rest = f", and the rest hold only {calm_room} of its {sizing.executors} executors" if calm_room else ""
    return Risk(level=RiskLevel.HIGH, message=message + rest)


def risk_text(risk: Risk) -> str:
    return f"{risk.level}: {risk.message}"


def claimed_risk(text: str) -> Risk | None:
    """The risk in an annotation. Only for show, since users can write it too."""
    level, _, message = text.partition(": ")
    if level not in list(RiskLevel):
        return None
    return Risk(level=RiskLevel(level), message=printable(message, LONGEST_MESSAGE // 2))
