"""Keeps credentials out of names and errors."""

import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import unquote

# A password may hold a bare "/", as AWS's secret keys do; digits after the colon are a port,
# but a bucket has none.
_USER_INFO = re.compile(
    r"(?<=://)([^/?]*|[^/:?\[\s]*:(?!\d+(?:[/?]|$))\S*?|(?:(?<=s3://)|(?<=s3a://))[^/:]*:\S*?)@"
)
_URL = re.compile(r"[\w+.:-]+://")
_URL_QUERY = re.compile(r"(\w://[^\s?]*)\?[^\s'\"]*")
_PLAIN_OPTIONS = re.compile("endpoint|region|host|profile|project")
_SHORTEST_SECRET = 4
_SIGNING_PARAMETER = re.compile(
    r"x-(amz|goog)-.*|.*(signature|token|keyid|accessid)|expires|policy|key-pair-id"
    r"|sig|s[eprtv]|spr|sk[a-z]+",  # Azure uses these.
    re.IGNORECASE,
)


def split_user_info(url: str) -> tuple[str, str | None]:
    """Returns the URL without its "user:password", and that part, which stays percent-encoded."""
    found = _USER_INFO.match(url, url.index("://") + 3)
    return (url[: found.start()] + url[found.end() :], found[1]) if found else (url, None)


def unsigned(query: str) -> str:
    """Returns the part of a query that identifies the object, without its signature."""
    pairs = query.split("&")
    return "&".join(p for p in pairs if not _SIGNING_PARAMETER.fullmatch(p.partition("=")[0]))


def possible_secrets(options: object) -> Iterator[str]:
    """Yields every text in storage options, except those that name a place such as a region."""
    if isinstance(options, bytes):
        yield options.decode(errors="replace")
    elif isinstance(options, str):
        yield options
        yield options.rpartition(" ")[2]  # A header's value may be "Bearer TOKEN".
    elif isinstance(options, Mapping):
        for name, value in options.items():
            if not _PLAIN_OPTIONS.search(str(name)):
                yield from possible_secrets(value)
    elif isinstance(options, list | tuple):
        for value in options:
            yield from possible_secrets(value)


def scrub(text: str, secrets: Iterable[str]) -> str:
    """Removes the secrets, and the user info and query of any URL, from a library's message."""
    text = _URL_QUERY.sub(r"\1", _USER_INFO.sub("", text))
    spellings = {form for s in secrets for form in (s, unquote(s), repr(s)[1:-1])}
    for secret in sorted(spellings, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return text


def without_credentials(text: str) -> str:
    """Returns a URL without its user info and signature, and any other text unchanged."""
    if "://" not in text or not _URL.match(text):
        return text
    address, _, query = split_user_info(text)[0].partition("?")
    return f"{address}?{unsigned(query)}".removesuffix("?")
