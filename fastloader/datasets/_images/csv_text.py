"""Turns the bytes of a list of files into text."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from ..._base.errors import warn_user
from ..._base.frameworks import required

_LONGEST_LINE = 1 << 20
# The first that fits is taken. With more code pages to choose from, a short list of a few accented
# names is usually given the wrong one. Latin-1 takes the five bytes that Windows-1252 lacks, which
# may stand in a title or in a column that is not read.
_GUESSES = ["cp1252", "latin_1"]
_ENCODINGS = ["utf_32", "utf_16", "utf_8", *_GUESSES]
_NAME_THE_ENCODING = 'name its encoding, as in encoding="cp1251", or save it as UTF-8'
GUESS_NOTE = f"The list is not UTF-8, so it was read as Windows-1252; {_NAME_THE_ENCODING}."
# Western words have no long runs of accents, no symbols between letters, no pairs of UTF-8 and no
# control characters.
_FOREIGN_NAME = re.compile(
    r"[^\0-\x7f]{4}|^[^\0-\x7f]{2,}$|[^\W\d][¡-¬¯±³¶¹»-¿][^\W\d]|[Â-Å][^\0-\x7fÀ-ÿ]"
    r"|[\x80-\x9f]"
)


class ListText(NamedTuple):
    text: str
    is_guess: bool  # It is Windows-1252, or any other code page that looks the same.


def _read_bytes(file: str) -> bytes:
    """Stops at the first line that is too long, so that the size of such a file does not matter."""
    data, line_start = bytearray(), 0
    with open(file, "rb") as stream:
        while block := stream.read(_LONGEST_LINE):
            if not data and block.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
                raise ValueError("it is a spreadsheet or an archive; save the list as CSV")
            ends = [at for at in map(block.find, b"\r\n") if at >= 0]
            if len(data) + min(ends, default=len(block)) - line_start > _LONGEST_LINE:
                row = 1 + max(data.count(b"\r"), data.count(b"\n"))
                raise ValueError(
                    f"row {row} is longer than {_LONGEST_LINE:,} bytes, the limit for a line; "
                    "a list has one line for each image"
                )
            if ends:
                line_start = len(data) + max(map(block.rfind, b"\r\n")) + 1
            data += block
    return bytes(data)


def read_text(file: str, encoding: str | None = None) -> ListText:
    data, is_guess = _read_bytes(file), False
    if encoding is None:
        # Paths are no language, so no reading is rejected for looking unlike one.
        matches = required("charset_normalizer").from_bytes(
            data, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
        )
        fitting = {name for match in matches for name in match.could_be_from_charset}
        encoding = next((name for name in _ENCODINGS if name in fitting), None)
        if encoding is None:
            raise ValueError(f"it is neither Unicode nor Windows-1252 text; {_NAME_THE_ENCODING}")
        is_guess = encoding in _GUESSES
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise ValueError(f"it is not {encoding} text: {error}") from None
    if "\0" in text:
        raise ValueError(f"it is not text, or is UTF-16 without a BOM; {_NAME_THE_ENCODING}")
    return ListText(text.removeprefix("\ufeff").rstrip("\x1a"), is_guess)


def check_guessed_names(file: str, names: Iterable[str]) -> None:
    """Warns of class names in a guessed encoding, which no file on disk can confirm."""
    guessed = [name for name in names if not name.isascii()]
    if foreign := next(filter(_FOREIGN_NAME.search, guessed), None):
        raise ValueError(f"the label {foreign!r} seems to be misread. {GUESS_NOTE}")
    if guessed:
        warn_user(f"{file}: check that {guessed[0]!r} is spelt right. {GUESS_NOTE}")
