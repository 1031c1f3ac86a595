"""Shortens Java and Python stack traces, and finds the user's own code in them."""

import re

_MAX_TRACE_LENGTH = 200_000
_PYTHON_FRAME = re.compile(r'File "([^"\n]{1,500})", line (\d{1,9}), in (\S{1,100})')
_PYTHON_LIBRARY = re.compile(r"[/\\](?:pyspark|py4j|site-packages|dist-packages|lib(?:64)?/python[\d.]*)[/\\.-]|^<")
_JVM_FRAME = re.compile(r"^[ \t]+at (?:[\w.@-]*/+)?([\w.$<>]{1,500})\((\w{1,100}\.\w{1,10}:\d{1,9})\)", re.MULTILINE)
_JVM_LIBRARIES = (
    *("java.", "javax.", "jdk.", "sun.", "com.sun.", "scala.", "py4j.", "org.apache.", "org.sparkproject."),
    *("io.", "com.google.", "com.fasterxml.", "com.esotericsoftware.", "com.univocity.", "org.codehaus."),
    *("com.amazon", "software.amazon.", "com.databricks.", "org.postgresql.", "com.mysql.", "okhttp3.", "okio."),
    *("net.razorvine.", "net.jpountz.", "org.xerial.", "com.github.luben.", "ai.rapids.", "com.nvidia."),
)

_MAX_MESSAGE_LENGTH = 1500  # The cause may be in the middle of a chain of exceptions, or of a pod's description.
_STACK_FRAME = re.compile(r"\s+(?:at |\.\.\. \d+ more|File \")|    ")


def summarize_error(text: str, length: int = _MAX_MESSAGE_LENGTH) -> str:
    """Puts an error on one line without its stack frames. A long one keeps its end too, where the root cause is."""
    kept = (line.strip() for line in text.splitlines() if not _STACK_FRAME.match(line))
    line = " ".join(dict.fromkeys(filter(None, kept))).removesuffix(" Driver stacktrace:")
    if len(line) <= length:
        return line
    # Cut between words, because half of a secret would no longer be recognised.
    head, tail = line[: length // 2].rpartition(" ")[0], line[5 - length // 2 :].partition(" ")[2]
    return f"{head} ... {tail}"


def user_frame(trace: str) -> str:
    """The innermost frame of the user's code, such as `job.py:12 in parse` or `Orders.scala:40`. Empty if none."""
    trace = trace[:_MAX_TRACE_LENGTH]
    if frames := [frame for frame in _PYTHON_FRAME.findall(trace) if not _PYTHON_LIBRARY.search(frame[0])]:
        file, line, function = frames[-1]
        return f"{file.rpartition('/')[2]}:{line}" + ("" if function.startswith("<") else f" in {function}")
    for part in reversed(trace.partition("\nDriver stacktrace:")[0].split("\nCaused by: ")):
        for frame in _JVM_FRAME.finditer(part):
            if not frame[1].startswith(_JVM_LIBRARIES):
                return frame[2]
    return ""
