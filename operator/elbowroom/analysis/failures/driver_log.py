"""Finds the exception that matters in a driver's last lines, or in the error of a job or task."""

import json
import re
from functools import lru_cache

from msgspec import Struct

from elbowroom.spark.stack_trace import summarize_error, user_frame

_MAX_LENGTH = 3000
_MAX_TRACES = 20
_JOB_STARTED = ("DAGScheduler: Got job", '"msg":"Got job')  # After a trace, these show that it was caught.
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
    return UncaughtException(" ".join(summarize_error(trace, _MAX_LENGTH) for trace in traces), user_frame(reported))


def submission_error(error: str) -> str:
    """Extracts why spark-submit failed from all that it printed."""
    printed = error.partition("failed to run spark-submit: ")[2] or error
    if uncaught := uncaught_exception(printed):
        return match[1] if (match := _API_MESSAGE.search(uncaught.text)) else innermost_exception(uncaught.text)
    lines = [line for line in printed.splitlines() if line.strip() and not _LOG_LINE.match(line)] or [error]
    return next((line for line in lines if line.startswith("Error")), lines[-1])


def fatal_jvm_errors(log: str) -> str:
    """Returns the lines with errors of the driver's own JVM. An executor's errors are quoted after "Lost task"."""
    return "\n".join(_JVM_ERROR.findall(log))


def last_logged_error(log: str) -> str:
    """Returns the last ERROR line, for a driver that caught its exception, logged it and exited."""
    for line in reversed(log.splitlines()):
        if match := _LOGGED_ERROR.search(line[:_MAX_LENGTH]):
            return _json_message(line) or match[1]
    return ""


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
