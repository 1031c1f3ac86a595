"""The Spark settings that differ between two runs, without their secrets."""

import contextlib
import re

from msgspec import Struct

from elbowroom.api.conf.properties import SparkConf
from elbowroom.api.conf.secrets import is_secret_name
from elbowroom.errors import InputError
from elbowroom.spark.redaction.secrets import Secrets, secrets_of
from elbowroom.spark.run import Run
from elbowroom.text import printable
from elbowroom.units import parse_quantity, parse_size

HIDDEN = "(hidden)"

# Spark or its operator generates these for each run.
_GENERATED = re.compile(
    r"[./](app\.(id|name|attempt\.id|startTime|submitTime|initial\..*)|driver\.(host|port|bindAddress|appUIAddress)"
    r"|pod\.name|podNamePrefix|podTemplateFile|submission-id|app-name|run_id|fileserver\.uri|folderName|executor\.id"
    r"|proxyBase|PROXY_URI_BASES|SPARK_DRIVER_POD_IP)$"
)
_AMOUNT = r"-?\d{1,12}(\.\d{1,9})? ?[a-z]{0,3}"
_HARMLESS_VALUE = re.compile(rf"|true|false|{_AMOUNT}|local(\[[\d*,]+\])?|org\.apache\.[\w.]{{1,100}}", re.IGNORECASE)
_HARMLESS_NAME = re.compile(r"(codec|\.mode|container\.image|Policy|Mode|^Spark version)$")
_WORD = re.compile(r"[\w./:@-]{1,200}", re.ASCII)


SPARK_VERSION = "Spark version"
_MAX_VALUE_LENGTH = 48
_RUNTIME_SETTINGS = (
    "spark.default.parallelism",
    "spark.driver.memory",
    "spark.dynamicAllocation.enabled",
    "spark.dynamicAllocation.maxExecutors",
    "spark.executor.cores",
    "spark.executor.instances",
    "spark.executor.memory",
    "spark.executor.memoryOverhead",
    "spark.kubernetes.executor.limit.cores",
    "spark.kubernetes.executor.request.cores",
    "spark.memory.fraction",
    "spark.serializer",
    "spark.speculation",
    "spark.sql.adaptive.enabled",
    "spark.sql.adaptive.skewJoin.enabled",
    "spark.sql.autoBroadcastJoinThreshold",
    "spark.sql.files.maxPartitionBytes",
    "spark.sql.shuffle.partitions",
    "spark.task.cpus",
)


class ChangedSetting(Struct, frozen=True):
    name: str
    before: str | None  # None where it was not set.
    after: str | None

    def __str__(self) -> str:
        if self.before == self.after:
            return f"{self.name} changed"
        return f"{self.name} went from {self.before or 'unset'} to {self.after or 'unset'}"


def changed_settings(before: SparkConf, after: SparkConf) -> list[ChangedSetting]:
    secrets = secrets_of(before, after)
    return [
        ChangedSetting(
            name, displayed_value(name, before.get(name), secrets), displayed_value(name, after.get(name), secrets)
        )
        for name in sorted({*before, *after})
        if _normalized(name, before.get(name)) != _normalized(name, after.get(name)) and not _GENERATED.search(name)
    ]


def runtime_settings(run: Run) -> dict[str, str]:
    """Returns the settings that most often change a job's runtime. None of them holds a secret."""
    stated = {name: run.settings[name] for name in _RUNTIME_SETTINGS if name in run.settings}
    stated[SPARK_VERSION] = run.spark_version or "unknown"
    # Values are escaped to ASCII, so that the limit on characters also limits the bytes.
    return {
        name: printable(value.strip().encode("ascii", "backslashreplace").decode(), _MAX_VALUE_LENGTH)
        for name, value in stated.items()
    }


def _normalized(name: str, value: str | None) -> object:
    """Makes `4g` equal `4096m`, and `TRUE` equal `true`. A bare number has no fixed unit, so it equals only itself."""
    if value is None:
        return None
    text = value.strip()
    with contextlib.suppress(InputError):
        return parse_quantity(text) if name.endswith(".cores") else (parse_size(text), text[-1].isalpha())
    return text.lower() if text.lower() in ("true", "false") else text


def displayed_value(name: str, value: str | None, secrets: Secrets) -> str | None:
    """Hides a value unless its form or its name rules out a secret, because any free text may hold a password."""
    if value is None:
        return None
    text = value.strip()
    is_harmless = _HARMLESS_VALUE.fullmatch(text) or (_HARMLESS_NAME.search(name) and _WORD.fullmatch(text))
    is_boolean = text.lower() in ("true", "false")
    is_private = is_secret_name(name) or "Env." in name or secrets.masked(text) != text
    return text if is_boolean or (is_harmless and not is_private) else HIDDEN
