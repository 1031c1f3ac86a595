"""The labels by which Airflow's SparkKubernetesOperator says which task an application is a run of."""

import hashlib
import re
import string
from collections.abc import Mapping

from elbowroom.api.core import Labels

DAG, TASK, RUN, TRY, MAP_INDEX = LABELS = ("dag_id", "task_id", "run_id", "try_number", "map_index")

_LONGEST = 63
_HASH_LENGTH = 9
_INSIDE_ONLY = "-_."
_ALLOWED = frozenset(string.ascii_letters + string.digits + _INSIDE_ONLY)


def task_labels(stated: Mapping[str, str | None]) -> Labels:
    """Those of Airflow's keys that have a value. Nothing has checked these yet: they may not be fit for a label."""
    values = {key: (stated.get(key) or "").strip() for key in LABELS}
    if re.fullmatch(r"-\d+", values[MAP_INDEX]):  # Airflow's index for a task that is not mapped.
        del values[MAP_INDEX]
    return {key: label_value(value) for key, value in values.items() if value}


def label_value(text: str) -> str:
    """What Airflow's `make_safe_label_value` makes of an id. A valid value stays as it is."""
    kept = "".join(char for char in text if char in _ALLOWED).strip(_INSIDE_ONLY)
    if kept == text and len(text) <= _LONGEST:
        return text
    digest = hashlib.md5(text.encode(errors="replace"), usedforsecurity=False).hexdigest()[:_HASH_LENGTH]
    return f"{kept[: _LONGEST - _HASH_LENGTH - 1]}-{digest}" if kept else digest
