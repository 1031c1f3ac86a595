"""Recognises the settings that may hold a secret. `spark.redaction` extracts their values and masks them in text."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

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
# These settings name a secret, or say where it is, without holding it.
SECRET_REFERENCE = re.compile(
    r"(?:provider|class|impl|file|path|dir|enabled|type|name|scope|table|column)$"
    r"|^spark\.kubernetes\.(?:\w+\.(?:secrets|secretKeyRef|label|volumes)\.|container\.image\.pullSecrets)"
    r"|redaction\.",
    re.IGNORECASE,
)
_MAX_SCANNED_LENGTH = 1000  # A longer value is selected without a scan, which bounds the webhook's time.
# A secret key may hold slashes. Azure's `container@account` has no colon, and `host:8020/ann@corp` has a port.
_USER_AND_PASSWORD = re.compile(r"://[^/:\[]*:(?!\d{1,5}/).*@", re.DOTALL)

CREDENTIAL_HINT = re.compile(rf"{SECRET_WORDS}|@|key|bearer|identified|-u", re.IGNORECASE)


def without_redacted(settings: Mapping[str, str]) -> dict[str, str]:
    """Drops the settings whose values Spark replaced with its marker. Their values are not known."""
    return {name: value for name, value in settings.items() if value not in REDACTION_MARKERS}


@lru_cache(maxsize=8192)
def is_secret_name(name: str) -> bool:
    """Whether the name of a setting, a variable or an option says that its value is a secret."""
    return bool(_SECRET_NAME.search(name)) and not SECRET_REFERENCE.search(name)


def select_secret_settings(settings: Mapping[str, str]) -> dict[str, str]:
    """Selects the settings that may hold a secret. It never runs the job's own regex, so the webhook may call it."""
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


def without_credentials(url: str) -> str:
    """Drops a URL's login, and its query, which may be a signature."""
    url = _USER_AND_PASSWORD.sub("://", url.partition("?")[0], count=1)
    is_container = url.partition(":")[0].lower() in CONTAINER_SCHEMES
    return url if is_container else re.sub(r"^([\w+]+://)[^/]*@", r"\1", url)
