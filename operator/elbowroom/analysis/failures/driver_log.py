"""Finds the exception that matters in a driver's last lines, or in the error of a job or task."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from msgspec import Struct

from elbowroom.spark.stack_trace import summarize_error, user_frame

_MAX_LENGTH = 3000
_MAX_TRACES = 20
_KEPT_LINES = 1000
_MAX_LEAD = 160  # From an exception's name to the end of the words that explain it, so that a finding can quote both.
_JOB_STARTED = ("DAGScheduler: Got job", '"msg":"Got job')  # After a trace, these show that it was caught.
_EXECUTORS_CHANGED = ("Registered executor", "Removing executor", "Removed executor")
_QUOTING = ("stack trace below.", "Python worker:", "PythonException:")
_CAUSED = "was the direct cause of the following exception:"
_INTERRUPTED = "another exception occurred:"
_UNCAUGHT = re.compile(
    r'^(?:Traceback \(most recent call last\):|Exception in thread "main" |Error: (?:Failed to load|Could not)'
    r"|\S{1,200}: can't open file|[ \t]+File \"[^\n]*\", line \d+\n(?=.*\n.*\nSyntaxError))",
    re.MULTILINE,
)
_LOG_LINE = re.compile(
    r'^(?:\d\d(?:\d\d)?[/-]\d\d[/-]\d\d[ T]\d\d:|\{"(?:ts|time\w*)":|\[?(?:INFO|WARN)\b)', re.MULTILINE
)
_PROGRESS = re.compile(r"^.{0,60}\b(?:INFO|DEBUG)\b|^\+")  # Spark's entry point traces its commands with a plus.
_FRAME = re.compile(r"\s+(?:at [\w$./<>@-]+\(|\.\.\. \d+ more)")
# Utils logs what Spark ignores as it stops, such as having no permission to delete volume claims.
_WARNING = re.compile(r".{0,60}\b(?:WARN\b|ERROR Utils: Uncaught exception in thread main)")
_LOGGED_ERROR = re.compile(r'\bERROR\b"?,? ?(.*)')
_JVM_ERROR = re.compile(r'^(?:Exception in thread "|java\.lang\.OutOfMemoryError|Exception: java\.).*', re.MULTILINE)
_API_MESSAGE = re.compile(r"Message: (.*?)(?:\. Received status|$)")
_JAVA_CLASS = r"(?:[a-z_]\w{0,40}\.){1,12}"
_EXCEPTION = re.compile(rf"(?<![\w.$])(?:{_JAVA_CLASS})?(?=[A-Z][\w$]{{0,80}}(?:Exception|Error)(?::| |$))")
_TRACEBACK = "Traceback (most recent call last): "
_REPEATS = re.compile(r"\[Previous line repeated \d+ more times?] ")
_MODULE = re.compile(rf"^{_JAVA_CLASS}")
_NOISE = re.compile(r" (?:SQLSTATE: \w{5}|== (?:SQL|DataFrame)|Driver stacktrace:|JVM stacktrace:|Suppressed: ).*")
_WRAPPERS = re.compile(
    r"(?:Py4JJavaError|SparkException|PythonException|ExecutionException|InvocationTargetException)\b"
)


class UncaughtException(Struct, frozen=True):
    text: str  # On one line, without frames.
    place: str = ""
    trace: str = ""


def uncaught_exception(log: str) -> UncaughtException | None:
    """Returns the last exception that reached the top of the driver's program."""
    log = log.replace("\r\n", "\n")
    since = max(log.rfind(marker) for marker in _JOB_STARTED)
    starts = [match.start() for match in _UNCAUGHT.finditer(log, max(since, 0))][-_MAX_TRACES:]
    traces: list[str] = []
    for start, following in zip(starts, [*starts[1:], len(log)], strict=False):
        end = _LOG_LINE.search(log, start, following)
        trace, before = log[start : end.start() if end else following], log[max(start - 300, 0) : start].rstrip()
        if traces and before.endswith(_QUOTING):
            traces[-1] += trace
        elif "Exception ignored in" not in before.rpartition("\n")[2]:
            traces = [*traces, trace] if before.endswith((_CAUSED, _INTERRUPTED)) else [trace]
    if not traces:
        return None
    # Every link of a chain is evidence, but one is reported: a handler's own exception, or what that wraps.
    handled = [number for number, trace in enumerate(traces, 1) if trace.rstrip().endswith(_INTERRUPTED)]
    reported = traces[min(max(handled, default=0), len(traces) - 1)]
    text = " ".join(summarize_error(trace, _MAX_LENGTH) for trace in traces)
    return UncaughtException(text, user_frame(reported), reported)


def submission_error(error: str) -> str:
    """Extracts why spark-submit failed from all that it printed."""
    printed = error.rpartition("failed to run spark-submit: ")[2]
    if uncaught := uncaught_exception(printed):
        return match[1] if (match := _API_MESSAGE.search(uncaught.text)) else innermost_exception(uncaught.text)
    lines = [
        line for line in printed.splitlines() if line.strip() and not (_LOG_LINE.match(line) or _FRAME.match(line))
    ] or [error]
    return next((line for line in lines if line.startswith("Error")), lines[-1])


def without_handled(text: str) -> str:
    """Drops the exceptions that a Python handler caught, from an error on one line."""
    return text.rpartition(_INTERRUPTED)[2]


def fatal_jvm_errors(log: str) -> str:
    """Returns the lines with errors of the driver's own JVM. An executor's errors are quoted after "Lost task"."""
    return "\n".join(_JVM_ERROR.findall(log))


def last_logged_error(log: str) -> str:
    """Returns the last ERROR line, for a driver that caught its exception, logged it and exited."""
    for line in reversed(log.splitlines()):
        if not _WARNING.match(line) and (match := _LOGGED_ERROR.search(line[:_MAX_LENGTH])):
            return _json_message(line) or match[1]
    return ""


def last_lines(log: str, count: int) -> str:
    """Returns what a driver printed since its last job began, without progress messages, warnings and stack frames."""
    entries = (entry for entry in _entries(since_last_job(log)) if not _WARNING.match(entry))
    lines = "".join(entries).splitlines()
    return "\n".join(
        [line for line in lines if line.strip() and not (_PROGRESS.search(line) or _FRAME.match(line))][-count:]
    )


def since_last_job(log: str) -> str:
    """The driver survived whatever it logged before it began another job."""
    return _after_last(log, _JOB_STARTED)


def since_executors_changed(log: str) -> str:
    return _after_last(log, _EXECUTORS_CHANGED)


def _after_last(log: str, markers: Sequence[str]) -> str:
    last = max(log.rfind(marker) for marker in markers)
    return log if last < 0 else log[last:].partition("\n")[2]


def _entries(log: str) -> Iterator[str]:
    """Splits a log into its messages, each with its trace, and what the program printed by itself after a trace."""
    entry = ""
    for line in log.splitlines(keepends=True):
        is_trace = (
            _FRAME.match(line) or line.startswith("Caused by: ") or (entry.count("\n") == 1 and _EXCEPTION.match(line))
        )
        if entry and not is_trace:
            yield entry
            entry = ""
        entry += line
    yield entry


def condensed(log: str) -> str:
    """Shortens a log to its last lines and, before them, what is not a progress message. Spark logs thousands of those
    as it stops, after the error that matters."""
    lines = log.splitlines(keepends=True)
    earlier = lines[:-_KEPT_LINES]
    is_quiet = [bool(_PROGRESS.search(line)) and not any(map(line.__contains__, _JOB_STARTED)) for line in earlier]
    # The first of a run of progress messages ends the trace before it.
    kept = [line for at, line in enumerate(earlier) if not (is_quiet[at] and is_quiet[max(at - 1, 0)])]
    return "".join(
        line if len(line) <= _MAX_LENGTH else f"{line[:_MAX_LENGTH]}\n"
        for line in kept[-2 * _KEPT_LINES :] + lines[-_KEPT_LINES:]
    )


def exception_around(text: str, start: int, end: int) -> str:
    """Returns the exception whose name or message has the given span."""
    begin = max(text.rfind("Caused by: ", 0, start), text.rfind("\n", 0, start), 0)
    message = text[start:].partition("\n")[0].partition(" Caused by: ")[0]
    names = [match for match in _EXCEPTION.finditer(text, begin, start + len(message)) if match.start() <= start]
    if not names:
        return _NOISE.sub("", message)
    if len(lead := text[names[-1].end() : start]) + end - start > _MAX_LEAD:
        lead = f"{lead.partition(' ')[0]} ... "
    return _NOISE.sub("", lead + message if names[-1].end() <= start else message[names[-1].end() - start :])


def _json_message(line: str) -> str:
    try:
        return str(json.loads(line)["msg"])
    except (ValueError, TypeError, KeyError, RecursionError):
        return ""


@lru_cache(maxsize=256)  # Thousands of tasks fail with the same text.
def innermost_exception(text: str) -> str:
    """Returns the exception under Spark's wrappers, with its message. `text` is an error on one line."""
    if _TRACEBACK in text:
        text = text.rpartition(_INTERRUPTED)[2].partition(f" The above exception {_CAUSED}")[0]
        text = _REPEATS.sub("", text.rpartition(_TRACEBACK)[2]).strip()
        if not _WRAPPERS.search(text.partition(" ")[0]):
            return _NOISE.sub("", _MODULE.sub("", text.partition(" Caused by: ")[0])).strip()
    for part in reversed(text.split("Caused by: ")):
        for match in _EXCEPTION.finditer(part):
            if not _WRAPPERS.match(part, match.end()):
                return _NOISE.sub("", part[match.end() :]).strip()
    return _NOISE.sub("", text.rpartition("most recent failure: ")[2].rpartition("): ")[2]).strip()
