"""The labels with which Airflow's SparkKubernetesOperator identifies an application's task."""

import hashlib
import re
import string
from collections.abc import Mapping

from elbowroom.api.core import Labels

DAG, TASK, RUN, TRY, MAP_INDEX = LABELS = ("dag_id", "task_id", "run_id", "try_number", "map_index")

_MAX_LENGTH = 63
_HASH_LENGTH = 9
_SEPARATORS = "-_."
_ALLOWED = frozenset(string.ascii_letters + string.digits + _SEPARATORS)


def task_labels(metadata: Mapping[str, str | None]) -> Labels:
    """Picks Airflow's keys from labels and annotations, and makes their values valid as labels."""
    values = {key: (metadata.get(key) or "").strip() for key in LABELS}
    if re.fullmatch(r"-\d+", values[MAP_INDEX]):  # Airflow's index for a task that is not mapped.
        del values[MAP_INDEX]
    return {key: label_value(value) for key, value in values.items() if value}


def label_value(text: str) -> str:
    """Converts an id as Airflow's `make_safe_label_value` does. A valid label value is not changed."""
    kept = "".join(char for char in text if char in _ALLOWED).strip(_SEPARATORS)
    if kept == text and len(text) <= _MAX_LENGTH:
        return text
    digest = hashlib.md5(text.encode(errors="replace"), usedforsecurity=False).hexdigest()[:_HASH_LENGTH]
    return f"{kept[: _MAX_LENGTH - _HASH_LENGTH - 1]}-{digest}" if kept else digest
