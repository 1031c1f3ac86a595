"""Collects a job's secret values from its configuration, and masks them in text.

Masking hides only what is known to be secret. Text that the job or the cluster wrote goes through `quoting`, which
also drops what is not known to be harmless.
"""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

from msgspec import Struct

from elbowroom.api.conf.redaction_regex import matcher
from elbowroom.api.conf.settings import Settings
from elbowroom.spark.vocabulary import is_word

MASK = "***"
REDACTION_MARKERS = ("*********(redacted)", "[REDACTED]")  # Spark's and Databricks'.
PASSWORD_WORDS = r"password|(?<!/etc/)passwd|passphrase|passcode|pwd|secret|(?<![a-z])(?:pass|pw|pin)(?![a-z])"
SECRET_WORDS = (
    rf"{PASSWORD_WORDS}|token|credential|(?:access|account|api|private|encryption|license|signing)[._-]?key"
    r"|authorization|signature|cookie|(?<![a-z])(?:sas|sig|auth|creds|jwt)(?![a-z])"
)
# In these URLs, what precedes the "@" is a storage container and not a login.
CONTAINER_SCHEMES = ("abfs", "abfss", "wasb", "wasbs", "oci")

_SETTING_REGEX = "spark.redaction.regex"
_STRING_REGEXES = ("spark.redaction.string.regex", "spark.sql.redaction.string.regex")
_SECRET_NAME = re.compile(
    rf"{SECRET_WORDS}|[._-]key$|connection.?string|jaas|user.?info|webhook|(?<![a-z])dsn$|\.-[pP]$", re.IGNORECASE
)
_REFERS_TO_A_SECRET = re.compile(
    r"(?:provider|class|impl|file|path|dir|enabled|type|name|scope|table|column)$"
    r"|^spark\.kubernetes\.(?:\w+\.(?:secrets|secretKeyRef|label|volumes)\.|container\.image\.pullSecrets)"
    r"|redaction\.",
    re.IGNORECASE,
)
_NOT_SECRETS = re.compile(r"true|false|null|none|\d{1,5}|\W*", re.IGNORECASE)
_MIN_LENGTH = 4
_MIN_LENGTH_WITHIN_WORDS = 6  # A shorter value, or an ordinary word, is masked only where it stands alone.
_MAX_SECRETS = 1000
_MAX_SCANNED_LENGTH = 1000  # At admission. A longer value is kept without a look.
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
_MAY_HOLD_CREDENTIALS = re.compile(rf"{SECRET_WORDS}|@|key|bearer|identified|-u", re.IGNORECASE)


class Secrets(Struct, frozen=True):
    """What must not be repeated about one job."""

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
        return any(matcher(pattern)(text) for pattern in self.patterns)


def secrets_of(*sources: Settings) -> Secrets:
    """Collects the secrets of all sources, so that no source's value displaces another's."""
    return _secrets_of(tuple(item for source in sources for item in without_redacted(source).items()))


def without_redacted(settings: Settings) -> dict[str, str]:
    """Drops the settings whose values Spark replaced with its marker. Their values are not known."""
    return {name: value for name, value in settings.items() if value not in REDACTION_MARKERS}


@lru_cache(maxsize=8192)
def is_secret(name: str) -> bool:
    """Whether the name of a setting, a variable or an option says that its value is a secret."""
    return bool(_SECRET_NAME.search(name)) and not _REFERS_TO_A_SECRET.search(name)


def holding_secrets(settings: Settings) -> dict[str, str]:
    """Selects the settings that `secrets_of` needs. It never runs the job's own regex, so admission may call it."""
    if _SETTING_REGEX in settings:
        return without_redacted(settings)
    return {
        name: value
        for name, value in without_redacted(settings).items()
        if name in _STRING_REGEXES
        or is_secret(name)
        or len(value) > _MAX_SCANNED_LENGTH
        or _MAY_HOLD_CREDENTIALS.search(value)
    }


def as_settings(prefix: str, arguments: Sequence[str]) -> dict[str, str]:
    """Names each command-line argument after its option, so that a value with spaces stays whole."""
    settings = {}
    for index, (previous, argument) in enumerate(zip(["", *arguments], arguments, strict=False)):
        name, separator, value = argument.partition("=")
        if separator and re.fullmatch(r"[\w.-]+", name):
            settings[f"{prefix}.{index}.{name}"] = value
        is_value = previous.startswith("-") and "=" not in previous and not argument.startswith("--")
        settings[f"{prefix}.{index}.{previous[:100] if is_value else ''}"] = argument
    return settings


def without_login(location: str) -> str:
    """Drops a user name or token that stands alone before a URL's host."""
    scheme = location.partition(":")[0].lower()
    return location if scheme in CONTAINER_SCHEMES else re.sub(r"^([\w+]+://)[^/]*@", r"\1", location)


@lru_cache(maxsize=32)
def _secrets_of(settings: tuple[tuple[str, str], ...]) -> Secrets:
    found = {value for name, value in settings if is_secret(name)}
    found |= {value[start:end] for _, value in settings for start, end in _credential_spans(value)}
    found |= set(_redacted_by_own_regex(settings))
    values = {form for value in found for form in _forms(value) if len(form) >= _MIN_LENGTH}
    longest = sorted((value for value in values if not _NOT_SECRETS.fullmatch(value)), key=lambda v: (-len(v), v))
    patterns = {value for name, value in settings if name in _STRING_REGEXES and value.strip()}
    return Secrets(tuple(longest[:_MAX_SECRETS]), tuple(sorted(patterns)))


def _redacted_by_own_regex(settings: Sequence[tuple[str, str]]) -> Iterator[str]:
    """Spark redacts a setting if the regex matches its name or its value."""
    for pattern in {value for name, value in settings if name == _SETTING_REGEX and value.strip()}:
        matches, budget = matcher(pattern), _MAX_REGEX_INPUT
        for name, value in settings:
            if name == "spark.app.name" or ".label." in name:  # Names are public in the cluster.
                continue
            budget -= len(name) + len(value)
            if budget < 0 or matches(name) or matches(name.rpartition(".")[2]) or matches(value):
                yield value


def _forms(value: str) -> set[str]:
    """A value as error messages may spell it: unquoted, on one line, escaped, or URL-encoded."""
    value = value.strip().encode(errors="replace").decode()
    bare = value[1:-1] if value[:1] + value[-1:] in ("''", '""', "{}") else value
    return {bare, " ".join(bare.split()), json.dumps(bare)[1:-1], unquote(bare), quote(bare, safe=""), quote_plus(bare)}


def _credential_spans(text: str) -> list[tuple[int, int]]:
    """Finds the credentials that a text labels as such. The spans are in order and do not overlap."""
    if not _MAY_HOLD_CREDENTIALS.search(text):
        return []
    found = sorted(
        match.span("value")
        for pattern in _CREDENTIALS
        for match in pattern.finditer(text)
        if not _REFERS_TO_A_SECRET.search(match.groupdict().get("name", ""))
    )
    spans: list[tuple[int, int]] = []
    for start, end in found:
        if spans and start < spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans
