"""Collects a job's secret values from its settings, and masks them in text.

Masking hides only what is known to be secret. Text that the job or the cluster wrote goes through `redact`, which also
drops what is not known to be harmless.
"""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Annotated
from urllib.parse import quote, quote_plus, unquote

from msgspec import Struct

from elbowroom.api.conf.properties import SparkConf
from elbowroom.api.conf.secrets import (
    CREDENTIAL_HINT,
    PASSWORD_WORDS,
    REDACTION_REGEX,
    SECRET_REFERENCE,
    SECRET_WORDS,
    STRING_REDACTION_REGEXES,
    is_secret_name,
    without_redacted,
)
from elbowroom.spark.redaction.vocabulary import is_word
from elbowroom.spark.run import Run

MASK = "***"
_NOT_SECRETS = re.compile(r"true|false|null|none|\d{1,5}|\W*", re.IGNORECASE)
_MIN_LENGTH = 4
_MIN_LENGTH_WITHIN_WORDS = 6  # A shorter value, or an ordinary word, is masked only where it stands alone.
_MAX_SECRETS = 1000
_MAX_REGEX_INPUT = 50_000  # In characters for one job. Settings beyond it count as matches.
_QUOTED = r"""'[^']*'?|"(?:\\.|[^"\\])*"?|\{(?:\}\}|[^}])*\}?"""
_VALUE = rf"""(?P<value>{_QUOTED}|[^\s&;,)'"]+)"""
_CREDENTIALS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"://[^\s/:@\[]{0,200}:(?!\d{1,5}/)(?P<value>\S{1,200})(?=@)",
        r"(?:https?|git|ssh)://(?P<value>[^\s/:@]{1,200})(?::[\w-]{0,20})?(?=@)",
        r"jdbc:oracle:\w{1,9}:[^\s/@]{1,200}/(?P<value>\S{1,200})(?=@)",
        r"""(?:authorization['"]? ?[=:] ?['"]?(?:basic|bearer|negotiate|token) |\bbearer (?=\S{16}))"""
        r"(?P<value>[\w.~+/=-]+)",
        rf"\bidentified by {_VALUE}",
        rf"""(?P<name>(?:{SECRET_WORDS}|[._?&-]key\b)[\w.-]{{0,60}})['"]? ?(?:=>?|->) ?{_VALUE}""",
        rf"""(?P<name>{PASSWORD_WORDS}|(?<=[_.-])(?:token|key))['"]? ?: ?{_VALUE}""",
        rf"""(?:{SECRET_WORDS})s?['"]?(?: ?: ?| )(?P<value>{_QUOTED})(?! not found)""",
        rf"(?<!\S)--?(?P<name>[\w.-]{{0,40}}?(?:{SECRET_WORDS})[\w.-]{{0,40}}) +(?!-){_VALUE}",
        r"(?<!\S)(?:-u|--user) +[^\s:]{1,100}:(?P<value>\S+)",
    )
]

_MAX_REGEX_SIZE = 1000
_JAVA_QUOTE = re.compile(r"\\Q(.*?)(?:\\E|$)", re.DOTALL)
_REPETITION = re.compile(r"(?<![\\pPx])(?P<compound>[)}*+?]\s*)?\{(?P<bounds>[\d,\s]+)")


class Secrets(Struct, frozen=True):
    """The secret values and patterns of one job."""

    values: tuple[str, ...] = ()  # Longest first.
    patterns: tuple[str, ...] = ()  # The job's own regexes for sensitive strings.

    def __repr__(self) -> str:
        return f"Secrets({len(self.values)} values)"

    def without_values(self, text: str) -> str:
        """Masks the known values."""
        for value in self.values:
            if len(value) >= _MIN_LENGTH_WITHIN_WORDS and not (value.isalpha() and is_word(value)):
                text = text.replace(value, MASK)
            elif value in text:
                text = re.sub(rf"(?<![\w.-]){re.escape(value)}(?![\w-]|\.\w)", MASK, text)
        return text

    def masked(self, text: str) -> str:
        """Masks the known values, logins in URLs and the likes of `password=...`."""
        text = self.without_values(text)
        edges = [0, *(edge for span in _credential_spans(text) for edge in span), len(text)]
        return MASK.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))

    def is_sensitive(self, text: str) -> bool:
        """Whether the job's own `spark.redaction.string.regex` matches in the text."""
        return any(_matcher(pattern)(text) for pattern in self.patterns)


def secrets_of(*sources: SparkConf) -> Secrets:
    """Collects the secrets of all sources, so that no source's value displaces another's."""
    return _secrets_of(tuple(item for source in sources for item in without_redacted(source).items()))


def secrets_of_run(run: Run | None, manifest: SparkConf | None = None) -> Secrets:
    """Collects the secrets of a run's event log and of its application's manifest."""
    logged = (run.settings, run.other_settings, {"sun.java.command": run.command}) if run else ()
    return secrets_of(manifest or {}, *logged)


@lru_cache(maxsize=32)
def _secrets_of(settings: tuple[tuple[str, str], ...]) -> Secrets:
    found = {value for name, value in settings if is_secret_name(name)}
    found |= {value[start:end] for _, value in settings for start, end in _credential_spans(value)}
    found |= set(_redacted_by_own_regex(settings))
    values = {form for value in found for form in _forms(value) if len(form) >= _MIN_LENGTH}
    longest = sorted((value for value in values if not _NOT_SECRETS.fullmatch(value)), key=lambda v: (-len(v), v))
    patterns = {value for name, value in settings if name in STRING_REDACTION_REGEXES and value.strip()}
    return Secrets(tuple(longest[:_MAX_SECRETS]), tuple(sorted(patterns)))


def _redacted_by_own_regex(settings: Sequence[tuple[str, str]]) -> Iterator[str]:
    """The values that the job's `spark.redaction.regex` covers. Spark matches it against names and values."""
    for pattern in {value for name, value in settings if name == REDACTION_REGEX and value.strip()}:
        matches, budget = _matcher(pattern), _MAX_REGEX_INPUT
        for name, value in settings:
            if name == "spark.app.name" or ".label." in name:  # Names are public in the cluster.
                continue
            budget -= len(name) + len(value)
            if budget < 0 or matches(name) or matches(name.rpartition(".")[2]) or matches(value):
                yield value


def _forms(value: str) -> set[str]:
    """The ways in which an error may spell a value: unquoted, on one line, escaped or URL-encoded."""
    value = value.strip().encode(errors="replace").decode()
    bare = value[1:-1] if value[:1] + value[-1:] in ("''", '""', "{}") else value
    return {bare, " ".join(bare.split()), json.dumps(bare)[1:-1], unquote(bare), quote(bare, safe=""), quote_plus(bare)}


def _credential_spans(text: str) -> list[tuple[int, int]]:
    """Finds the credentials that a text labels as such. The spans are in order and do not overlap."""
    if not CREDENTIAL_HINT.search(text):
        return []
    found = sorted(
        match.span("value")
        for pattern in _CREDENTIALS
        for match in pattern.finditer(text)
        if not SECRET_REFERENCE.search(match.groupdict().get("name", ""))
    )
    spans: list[tuple[int, int]] = []
    for start, end in found:
        if spans and start < spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans


@lru_cache(maxsize=32)
def _matcher(pattern: str) -> Callable[[str], bool]:
    """Compiles a job's own redaction regex, which is untrusted, into a function that searches a text.

    Python's `re` backtracks, so a tenant's pattern could run for years. Pydantic uses Rust's regex engine, whose time
    is linear in the text and in the size of the pattern. A pattern that is too large, or that needs backtracking
    (lookaround, backreferences), matches every text. That hides more than the job asked for, and never less.
    """
    # Few jobs have such a regex, and commands that only read a log start faster without pydantic.
    from pydantic import StringConstraints, TypeAdapter, ValidationError
    from pydantic_core import SchemaError

    if len(pattern) > _MAX_REGEX_SIZE or _expanded_size(pattern) > _MAX_REGEX_SIZE:
        return lambda _: True
    try:
        plain = _JAVA_QUOTE.sub(lambda match: re.escape(match[1]), pattern)
        adapter: TypeAdapter[str] = TypeAdapter(Annotated[str, StringConstraints(pattern=plain)])
    except (SchemaError, UnicodeError):
        return lambda _: True

    def matches(text: str) -> bool:
        try:
            adapter.validate_python(text.encode(errors="replace").decode())
        except ValidationError:
            return False
        return True

    return matches


def _expanded_size(pattern: str) -> int:
    """An upper bound on the pattern's length with its counted repetitions written out."""
    counts = [
        (max(map(int, re.findall(r"\d+", match["bounds"])), default=1) or 1, bool(match["compound"]))
        for match in _REPETITION.finditer(pattern.replace("}{", "}}{"))
    ]
    simple = sum(count for count, is_compound in counts if not is_compound)
    return (len(pattern) + simple) * math.prod(count for count, is_compound in counts if is_compound)
