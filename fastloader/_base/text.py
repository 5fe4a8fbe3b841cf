"""Formats text and sizes for people to read."""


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
