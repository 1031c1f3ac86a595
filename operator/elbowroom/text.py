"""Formats text for a terminal, an annotation or an Event."""


def printable(text: str, limit: int | None = None) -> str:
    """Makes untrusted text safe to show: one line of at most `limit` characters, with control characters escaped."""
    line = "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
    return line if limit is None or len(line) <= limit else line[: limit - 3] + "..."


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as `1 task` or `3 tasks`."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def capitalised(text: str) -> str:
    """Capitalises the first letter, and leaves the others as they are."""
    return text[:1].upper() + text[1:]
