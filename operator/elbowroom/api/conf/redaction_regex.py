"""Matches a job's own redaction regex, which is untrusted input.

Python's `re` backtracks, so a tenant's pattern could run for years. Pydantic matches patterns with Rust's regex
engine, whose time is linear in the text and in the size of the pattern, and that size is limited here.
"""

import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated

_MAX_SIZE = 1000
_JAVA_QUOTE = re.compile(r"\\Q(.*?)(?:\\E|$)", re.DOTALL)
_REPETITION = re.compile(r"(?<![\\pPx])(?P<compound>[)}*+?]\s*)?\{(?P<bounds>[\d,\s]+)")


@lru_cache(maxsize=32)
def matcher(pattern: str) -> Callable[[str], bool]:
    """Returns whether a text contains a match.

    A pattern that is too large, or that needs backtracking (lookaround, backreferences), matches every text. That
    hides more than the job asked for, and never less.
    """
    # Few jobs have such a regex, and commands that only read a log start faster without pydantic.
    from pydantic import StringConstraints, TypeAdapter, ValidationError
    from pydantic_core import SchemaError

    if len(pattern) > _MAX_SIZE or _size(pattern) > _MAX_SIZE:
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


def _size(pattern: str) -> int:
    """An upper bound on the pattern's length with its counted repetitions written out."""
    counts = [
        (max(map(int, re.findall(r"\d+", match["bounds"])), default=1) or 1, bool(match["compound"]))
        for match in _REPETITION.finditer(pattern.replace("}{", "}}{"))
    ]
    simple = sum(count for count, is_compound in counts if not is_compound)
    return (len(pattern) + simple) * math.prod(count for count, is_compound in counts if is_compound)
