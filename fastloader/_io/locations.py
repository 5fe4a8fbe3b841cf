"""Finds the shards at a URL, and keeps their credentials out of names and errors."""

import base64
import errno
import importlib.util
import itertools
import os
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar
from urllib.parse import unquote

from .._base.errors import already_named
from .remote.connection import ATTEMPTS, PermanentError, ServerBusyError
from .remote.credentials import possible_secrets, scrub, split_user_info
from .remote.private_requests import confined_to
from .remote.rate_limits import WaitBudget, seconds_asked_by

T = TypeVar("T")

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+]+)://")
_PACKAGES = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "hf": "huggingface_hub"}
_KEPT_TYPES = (FileNotFoundError, PermissionError, IsADirectoryError, TimeoutError, ImportError)

# fsspec would make a new client for each thread. Ours are per process, as a fork loses their loop.
_systems: dict[tuple[object, ...], Any] = {}


def is_url(shard: object) -> bool:
    return isinstance(shard, str) and _URL.match(shard) is not None


@dataclass(frozen=True, slots=True)
class Location:
    """Says where a shard is. Only `query` and `options` may hold credentials."""

    name: str  # It is a path or a URL.
    size: int | None = None
    query: str = field(default="", repr=False)
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def protocol(self) -> str | None:
        found = _URL.match(self.name)
        return found[1].lower() if found else None

    @property
    def is_http(self) -> bool:
        return self.protocol in ("http", "https")

    @property
    def url(self) -> str:
        """The name with its query, which may hold credentials and must not be shown."""
        return f"{self.name}?{self.query}" if self.query else self.name

    def require_packages(self) -> None:
        for package in "fsspec", "aiohttp" if self.is_http else _PACKAGES.get(self.protocol or ""):
            if package and importlib.util.find_spec(package) is None:
                raise ImportError(f"{self.name} needs {package}: pip install {package}")

    def filesystem(self) -> tuple[Any, str]:
        """Returns fsspec's file system for this location, and the path within it."""
        self.require_packages()
        import fsspec

        key = os.getpid(), *self.name.split("/")[:3], fsspec.utils.tokenize(self.options)
        if key not in _systems:
            options = confined_to(self.name, self.options) if self.is_http else self.options
            _systems.setdefault(key, fsspec.core.url_to_fs(self.url, **options)[0])
        return _systems[key], fsspec.core.strip_protocol(self.url)

    def safe_error(self, error: Exception) -> Exception:
        """Returns a new error without credentials, which the old one may hold in any field."""
        values = (pair.partition("=")[2] for pair in self.query.split("&"))
        text = scrub(str(error), [self.query, *values, *possible_secrets(self.options)])
        kind = next((kind for kind in _KEPT_TYPES if isinstance(error, kind)), OSError)
        if type(error) not in (kind, OSError, ServerBusyError, PermanentError) or not text:
            text = f"{type(error).__name__}: {text}".removesuffix(": ")
        elif kind is FileNotFoundError and self.name.endswith(text):
            text = "no such object"
        return already_named(kind(f"{self.name}: {text}"))

    def safely(self, action: Callable[[], T]) -> T:
        """Calls `action`, again after any wait that the server asks for, and raises safe errors."""
        budget = WaitBudget(self.name)
        for attempt in itertools.count(1):
            try:
                return action()
            except Exception as error:
                safe, asked = self.safe_error(error), seconds_asked_by(error)
            if not asked or attempt == ATTEMPTS or not (granted := budget.grant(asked, safe)):
                break
            time.sleep(granted)
        raise safe  # Outside the except block it has no context, which might show credentials.


def _with_login(location: Location, user_info: str) -> Location:
    user, _, password = (unquote(part) for part in user_info.partition(":"))
    login: dict[str, Any]
    if location.is_http:
        token = base64.b64encode(f"{user}:{password}".encode()).decode()
        headers = {"Authorization": f"Basic {token}", **location.options.get("headers", {})}
        login = {"headers": headers}
    elif location.protocol in ("s3", "s3a"):
        login = {"key": user, "secret": password}
    else:
        login = {"username": user, "password": password or None}
    return replace(location, options={**location.options, **login})


def _matches(pattern: Location) -> list[Location]:
    system, path = pattern.filesystem()
    system.invalidate_cache()
    if pattern.is_http:
        # fsspec lists a page of links. The query belongs to the files, not to that page.
        found = system.glob(pattern.name, detail=True)
        return [replace(pattern, name=url.partition("?")[0]) for url in sorted(found)]
    found = system.glob(path, detail=True)
    # fsspec's path may lack the host or respell a revision, so names start as the pattern does.
    plain = re.split(r"[*?\[]", pattern.name)[0].rpartition("/")[0]
    depth = re.split(r"[*?\[]", path)[0].count("/")
    return [
        replace(pattern, name=f"{plain}/{name.split('/', depth)[-1]}", size=about.get("size"))
        for name, about in sorted(found.items())
        if about["type"] != "directory"
    ]


def locate(url: str, options: Mapping[str, Any]) -> list[Location]:
    """Returns the shard at a URL, or those that a glob matches. Only a glob contacts the server."""
    bare, user_info = split_user_info(url)
    location = Location(bare, options=options)
    name, _, query = bare.partition("?")
    if location.is_http:
        location = replace(location, name=name.partition("#")[0], query=query.partition("#")[0])
    elif "=" in query:  # Otherwise the question mark is a wildcard.
        location = replace(location, name=name, query=query)
    if user_info is not None:
        location = _with_login(location, user_info)
    if not location.is_http:
        location.require_packages()
    if not re.search(r"[*?\[]", location.name.split("://", 1)[1].partition("/")[2]):
        return [location]
    if found := location.safely(lambda: _matches(location)):
        return found
    raise FileNotFoundError(errno.ENOENT, "No shard matches", location.name)
