"""Makes other people's text safe to show in a terminal, an annotation or an Event."""


def printable(text: str, limit: int | None = None) -> str:
    """One line, with control characters spelled out, cut to `limit` characters."""
    line = "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
    return line if limit is None or len(line) <= limit else line[: limit - 3] + "..."


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
