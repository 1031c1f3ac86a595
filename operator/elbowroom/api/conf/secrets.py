"""Collects a job's secret values from its configuration, and masks them in text.

Masking hides only what is known to be secret. Text that the job or the cluster wrote goes through `quoting`, which
also drops what is not known to be harmless.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from elbowroom.api.conf.properties import SparkConf

REDACTION_MARKERS = ("*********(redacted)", "[REDACTED]")  # Spark's and Databricks'.
PASSWORD_WORDS = r"password|(?<!/etc/)passwd|passphrase|passcode|pwd|secret|(?<![a-z])(?:pass|pw|pin)(?![a-z])"
SECRET_WORDS = (
    rf"{PASSWORD_WORDS}|token|credential|(?:access|account|api|private|encryption|license|signing)[._-]?key"
    r"|authorization|signature|cookie|(?<![a-z])(?:sas|sig|auth|creds|jwt)(?![a-z])"
)
# In these URLs, what precedes the "@" is a storage container and not a login.
CONTAINER_SCHEMES = ("abfs", "abfss", "wasb", "wasbs", "oci")

REDACTION_REGEX = "spark.redaction.regex"
STRING_REDACTION_REGEXES = ("spark.redaction.string.regex", "spark.sql.redaction.string.regex")
_SECRET_NAME = re.compile(
    rf"{SECRET_WORDS}|[._-]key$|connection.?string|jaas|user.?info|webhook|(?<![a-z])dsn$|\.-[pP]$", re.IGNORECASE
)
SECRET_REFERENCE = re.compile(
    r"(?:provider|class|impl|file|path|dir|enabled|type|name|scope|table|column)$"
    r"|^spark\.kubernetes\.(?:\w+\.(?:secrets|secretKeyRef|label|volumes)\.|container\.image\.pullSecrets)"
    r"|redaction\.",
    re.IGNORECASE,
)
_MAX_SCANNED_LENGTH = 1000  # At admission. A longer value is kept without a look.

CREDENTIAL_HINT = re.compile(rf"{SECRET_WORDS}|@|key|bearer|identified|-u", re.IGNORECASE)


def without_redacted(settings: SparkConf) -> dict[str, str]:
    """Drops the settings whose values Spark replaced with its marker. Their values are not known."""
    return {name: value for name, value in settings.items() if value not in REDACTION_MARKERS}


@lru_cache(maxsize=8192)
def is_secret_name(name: str) -> bool:
    """Whether the name of a setting, a variable or an option says that its value is a secret."""
    return bool(_SECRET_NAME.search(name)) and not SECRET_REFERENCE.search(name)


def select_secret_settings(settings: SparkConf) -> dict[str, str]:
    """Selects the settings that `secrets_of` needs. It never runs the job's own regex, so admission may call it."""
    if REDACTION_REGEX in settings:
        return without_redacted(settings)
    return {
        name: value
        for name, value in without_redacted(settings).items()
        if name in STRING_REDACTION_REGEXES
        or is_secret_name(name)
        or len(value) > _MAX_SCANNED_LENGTH
        or CREDENTIAL_HINT.search(value)
    }


def arguments_as_settings(prefix: str, arguments: Sequence[str]) -> dict[str, str]:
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
