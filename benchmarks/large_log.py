"""Makes a large event log from a small real one, by repeating its jobs later in time and under new ids."""

import json
import re
from collections.abc import Iterator
from typing import Any

_TIMESTAMP_KEYS = {"Submission Time", "Completion Time", "Launch Time", "Finish Time", "Timestamp", "time"}
_ID_KEYS = {"Job ID", "Stage ID", "Stage IDs", "Parent IDs", "Task ID"}
_REPEATED = ("SparkListenerJob", "SparkListenerStage", "SparkListenerTask")
_SLOT = re.compile(r'"@@(id|time):(-?\d+)"')


class _Template:
    """Events as text, with placeholders for the numbers that change, so that writing a copy needs no JSON encoding."""

    def __init__(self, events: list[dict[str, Any]]) -> None:
        text = "".join(json.dumps(_with_slots(event), separators=(",", ":")) + "\n" for event in events)
        self._slots = [(kind == "id", int(number)) for kind, number in _SLOT.findall(text)]
        self._text = _SLOT.sub("%d", text.replace("%", "%%")).encode()

    def shifted(self, ids: int, milliseconds: int) -> bytes:
        return self._text % tuple(number + (ids if is_id else milliseconds) for is_id, number in self._slots)


def repeat_jobs(log: bytes, copies: int) -> Iterator[bytes]:
    events = [json.loads(line) for line in log.splitlines()]
    kinds = [event["Event"] for event in events]
    first = kinds.index("SparkListenerJobStart")
    last = max(index for index, kind in enumerate(kinds) if kind == "SparkListenerJobEnd")
    period = events[last]["Completion Time"] - events[first]["Submission Time"] + 1
    tasks = kinds.count("SparkListenerTaskStart")
    repeated = _Template([event for event in events[first : last + 1] if event["Event"].startswith(_REPEATED)])
    yield _Template(events[: last + 1]).shifted(0, 0)
    for copy in range(1, copies):
        yield repeated.shifted(copy * tasks, copy * period)
    yield _Template(events[last + 1 :]).shifted((copies - 1) * tasks, (copies - 1) * period)


def _with_slots(value: Any, key: str = "") -> Any:
    match value:
        case dict() if key != "RDD Info":
            return {name: _with_slots(item, name) for name, item in value.items()}
        case list():
            return [_with_slots(item, key) for item in value]
        case int() if key in _ID_KEYS:
            return f"@@id:{value}"
        case int() if key in _TIMESTAMP_KEYS and value:
            return f"@@time:{value}"
    return value
