"""Takes names from a plan's text, which is otherwise dropped: it may hold logins, options and literals."""

import re

_MAX_PATH_LENGTH = 600
_OPERATOR = re.compile(r"(?:Execute )?(\w{1,60})")
_JOIN_TYPE = re.compile(r"\b(?:Inner|Cross|(?:Left|Right|Full)Outer|Left(?:Semi|Anti|Single)|ExistenceJoin)\b(?!#)")
_TABLE = r"([\w`.-]{1,200})(?![\w`.:/(-])"
_SCANNED_TABLE = re.compile(rf"(?:\w*Scan (?!ExistingRDD)\w+|BatchScan) {_TABLE} *$")
_WRITTEN_TABLE = re.compile(rf"Execute \w{{0,40}}Table\w{{0,40}} {_TABLE}")
_SCANNED_PATH = re.compile(r"\[([^,\]]*)")
_WRITTEN_PATH = re.compile(r"Execute \w*HadoopFsRelationCommand ([^,]*)")


def operator_of(node_name: str) -> str:
    match = _OPERATOR.match(node_name)
    return match[1] if match else ""


def join_type_of(operator: str, text: str) -> str:
    if operator.endswith(("CartesianProduct", "CartesianProductExec")):
        return "Cross"
    match = _JOIN_TYPE.search(text) if operator.endswith("Join") else None
    return match[0] if match else ""


def table_of(node_name: str, text: str) -> str:
    match = _SCANNED_TABLE.match(node_name) or _WRITTEN_TABLE.match(text)
    return match[1].replace("`", "").removeprefix("spark_catalog.") if match else ""


def path_of(location: str, text: str) -> str:
    """The path may still have its login: `redact` quotes it once the run's secrets are known."""
    match = _SCANNED_PATH.search(location) or _WRITTEN_PATH.match(text)
    return match[1][:_MAX_PATH_LENGTH] if match else ""
