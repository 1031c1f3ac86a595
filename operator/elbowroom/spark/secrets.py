"""Masks the secrets that a job's SQL and error text repeat."""

import re
from collections.abc import Callable

from elbowroom.spark.settings import Settings

MASK = "***"
REDACTION_MARKERS = ("*********(redacted)", "[REDACTED]")  # Spark's and Databricks'.

_PASSWORD = r"password|passwd|passphrase|pwd|(?:access|account|api|private|secret)[._-]?key"
_SECRET = rf"{_PASSWORD}|secret|token|credential|(?<![a-z])pass\b"
_SECRET_SETTING = re.compile(
    rf"{_SECRET}|[._-]key$|(?<![a-z])sas(?![a-z])|authorization|connection.?string|jaas|user.?info", re.IGNORECASE
)
_ONLY_POINTS_TO_ONE = re.compile(r"(?:provider|class|file|path|enabled)$", re.IGNORECASE)
_SHORTEST_SECRET = 6  # Shorter values, such as "true", occur in any text.
_MOST_SECRETS = 200
_QUOTED = r"""'[^']*'?|"[^"]*"?"""
_VALUE = rf"""(?:{_QUOTED}|[^\s&;,)'"]+)"""
# Each one's group is what comes before the secret.
_IN_TEXT = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(://[^\s/:@\[]{0,200}:)(?!\d{1,5}/)\S{1,200}(?=@)",
        r"(jdbc:oracle:\w{1,9}:[^\s/@]{1,200}/)\S{1,200}(?=@)",
        r"""(authorization['"]? ?[=:] ?['"]?(?:basic|bearer|negotiate|token) |\bbearer (?=\S{16}))[\w.~+/=-]+""",
        rf"(\bidentified by ){_VALUE}",
        rf"""((?:{_SECRET}|\bsig|signature)s?['"]? ?= ?){_VALUE}""",
        rf"""((?:{_PASSWORD})['"]? ?: ?){_VALUE}""",  # Not after any word: parsers say "unexpected token: x".
        rf"""((?:{_SECRET})s?['"]?(?: ?: ?| ))(?:{_QUOTED})""",
    )
]


def without_redacted(settings: Settings) -> dict[str, str]:
    """Drops the settings whose values Spark replaced with its marker. Their values are not known."""
    return {name: value for name, value in settings.items() if value not in REDACTION_MARKERS}


def is_secret(setting: str) -> bool:
    return bool(_SECRET_SETTING.search(setting)) and not _ONLY_POINTS_TO_ONE.search(setting)


def masker(settings: Settings) -> Callable[[str], str]:
    """Hides the values of secret settings, logins in URLs, and the likes of `password=...` and `token '...'`."""
    values = {value.strip() for name, value in settings.items() if is_secret(name)}
    values |= {" ".join(value.split()) for value in values}  # An error is put on one line before it is masked.
    secrets = sorted((one for one in values if len(one) >= _SHORTEST_SECRET), key=len, reverse=True)[:_MOST_SECRETS]

    def masked(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, MASK)
        for pattern in _IN_TEXT:
            text = pattern.sub(rf"\1{MASK}", text)
        return text

    return masked
