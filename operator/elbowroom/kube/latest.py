"""Keeps a value that is worked out from caches until one of them changes."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Latest(Generic[T]):
    def __init__(self) -> None:
        self._known: tuple[object, T] | None = None

    def of(self, grounds: object, make: Callable[[], T]) -> T:
        if not self._known or self._known[0] != grounds:
            self._known = grounds, make()
        return self._known[1]
