"""The `-o` option that every command shares."""

import json
from enum import StrEnum
from typing import Annotated, Any

import typer


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


OutputOption = Annotated[Format, typer.Option("--output", "-o", case_sensitive=False, help="Text for people, or JSON.")]


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))
