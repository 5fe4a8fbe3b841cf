"""Formats text and sizes for people to read."""

from collections.abc import Iterable


def _escape(character: str) -> str:
    if "\udc80" <= character <= "\udcff":  # It stands for an undecodable byte of a file's name.
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character if character.isprintable() else ascii(character)[1:-1]


def printable(text: str) -> str:
    """Escapes control characters and undecodable bytes, so that a name cannot steer a terminal."""
    return text if text.isprintable() else "".join(map(_escape, text))


def format_size(size: float) -> str:
    """Formats a count of bytes, as in "1.5 MiB"."""
    if size < 1024:
        return f"{size:.0f} B"
    for unit in ("KiB", "MiB", "GiB"):
        size /= 1024
        if size < 1024:
            return f"{size:.1f} {unit}"
    return f"{size / 1024:.1f} TiB"


def some_of(names: Iterable[str], most: int = 10) -> str:
    """Lists the first names in quotes, and counts the rest."""
    quoted = list(map(repr, names))
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more or "none"
