"""A digest of what a run executes: its main class, its file and its arguments.

Runs of one job share their tuning only if their digests agree. Only the digest is kept, because arguments may hold
secrets. Dates, timestamps and run ids are left out of it, because they change with every run.
"""

import hashlib
import re
from collections.abc import Sequence
from itertools import pairwise

_DIGEST_LENGTH = 8

_YEAR, _MONTH, _DAY = r"20\d\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_HOUR, _MINUTE = r"(?:[01]\d|2[0-3])", r"[0-5]\d"
_CLOCK = rf"{_HOUR}(?:[-_.:]?{_MINUTE}){{1,2}}(?:\.\d{{1,9}})?(?:z|[+-]\d\d:?\d\d)?"
_DATE = rf"{_YEAR}(?:{_MONTH}{_DAY}|[-_./]{_MONTH}[-_./]{_DAY})"
_NUMERIC_STAMPS = (
    rf"{_DATE}(?:[-_t]?{_CLOCK}| (?=\d\d:){_CLOCK}|[t/]?{_HOUR})?",  # After a dash, a lone number may be a shard.
    rf"{_DAY}[-./]{_DAY}[-./]{_YEAR}",
    rf"{_YEAR}[-/]{_MONTH}",
    rf"{_HOUR}:{_MINUTE}(?::{_MINUTE})?",
    r"(?!\d{4}0{6})(?:1[5-9]|20)\d{8}(?:\d{3}){0,3}(?:\.\d{1,9})?",  # Unix time. A round number is rather a count.
)
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# Any other UUID may choose the data, as a tenant's does.
_RUN_ID = rf"(?:run|batch|execution|request|trace|correlation)[-_.]?(?:uu)?id[= ]{_UUID}"
_STAMP = re.compile(
    rf"{_RUN_ID}"
    rf"|(?<![a-z])(?:year[= ]{_YEAR}|(?:month|day|hour|minute)[= ]\d\d?)(?!\d)"
    rf"|(?<!\d)(?:{'|'.join(_NUMERIC_STAMPS)})(?!\d)",
    re.ASCII | re.IGNORECASE,
)

_SPARK_SUBMIT = "org.apache.spark.deploy.SparkSubmit"
_YARN_MASTER = "org.apache.spark.deploy.yarn.ApplicationMaster"
_FLAGS = ("--verbose", "--supervise", "--load-spark-defaults")  # These options of spark-submit take no value.
_APPLICATION_FILE = re.compile(r"[^-=][^=]*\.(?:jar|py|r)|spark-internal|\w+-shell", re.IGNORECASE)


def program_of(main_class: str, file: str, arguments: Sequence[str]) -> str:
    """The digest of an application's manifest. A script's main class is Spark's own runner, so it does not count."""
    is_script = file.lower().endswith((".py", ".r"))
    words = " ".join(["" if is_script else main_class, file, *arguments]).split()
    text = _STAMP.sub("*", " ".join(words))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_DIGEST_LENGTH]


def program_in(command: str) -> str | None:
    """The digest of a driver's command line. None if the log has no command line, or Spark has redacted it."""
    launcher, *words = command.split() or [""]
    if launcher == _SPARK_SUBMIT:
        at = _application_file_at(words)
        return program_of(_option(words[:at], "--class"), "".join(words[at : at + 1]), words[at + 1 :])
    if launcher == _YARN_MASTER:
        files = (_option(words, name) for name in ("--primary-py-file", "--primary-r-file", "--jar"))
        end = max((at for at, word in enumerate(words) if word == "--properties-file"), default=len(words))
        start = words.index("--arg") if "--arg" in words else end
        arguments = [word for word in words[start:end] if word != "--arg"]
        return program_of(_option(words, "--class"), next(filter(None, files), ""), arguments)
    if launcher.startswith("org.apache.spark.deploy.") or not launcher[:1].isalnum():
        return None
    return program_of(launcher, "", words)


def is_same_program(one: str | None, other: str | None) -> bool:
    """Whether two digests agree. One that is not known agrees with any."""
    return one is None or other is None or one == other


def _application_file_at(words: Sequence[str]) -> int:
    """Where spark-submit's own options end. The JVM drops quotes, so an option's value may be several words."""
    positional = [
        at
        for at, (before, word) in enumerate(pairwise(["", *words]))
        if not word.startswith("-") and (before in _FLAGS or not before.startswith("--") or "=" in before)
    ]
    files = [at for at in positional if _APPLICATION_FILE.fullmatch(words[at])]
    return [*files, *positional, len(words)][0]


def _option(words: Sequence[str], name: str) -> str:
    return next((value for option, value in pairwise(words) if option == name), "")
