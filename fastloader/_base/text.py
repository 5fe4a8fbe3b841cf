"""Text and figures as people read them."""


def _escape(character: str) -> str:
    if "\udc80" <= character <= "\udcff":  # How Python holds a name's byte that is not text.
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character if character.isprintable() else ascii(character)[1:-1]


def printable(text: str) -> str:
    """Spells out control characters and stray bytes, so that a name cannot steer a terminal."""
    return text if text.isprintable() else "".join(map(_escape, text))


def format_size(size: float) -> str:
    if size < 1024:
        return f"{size:.0f} B"
    for unit in ("KiB", "MiB", "GiB"):
        size /= 1024
        if size < 1024:
            return f"{size:.1f} {unit}"
    return f"{size / 1024:.1f} TiB"
