"""Keeps aiohttp, which is fsspec's HTTP client, from taking credentials to another server."""

import importlib
from collections.abc import Mapping
from typing import Any

# These say nothing of the user, and a download needs them wherever it is redirected.
PUBLIC_HEADERS = ("range", "accept-encoding", "user-agent")


def confined_to(url: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns options that send the user's headers, login and cookies only to `url`'s server."""
    client = dict(options.get("client_kwargs") or {})
    base: Any = client.get("request_class") or importlib.import_module("aiohttp").ClientRequest
    origin = _origin(importlib.import_module("yarl").URL(url))
    logins = [each.get("auth") for each in (options, client)]
    cookies = {name for each in (options, client) for name in dict(each.get("cookies") or {})}

    class Request(base):  # type: ignore[misc]
        """Drops credentials for other servers. aiohttp makes one for each step of a redirect."""

        def __init__(self, method: str, url: Any, **given: Any) -> None:
            if _origin(url) != origin:
                headers = given["headers"].items()
                given["headers"] = {k: v for k, v in headers if k.lower() in PUBLIC_HEADERS}
                given["cookies"] = {k: v for k, v in given["cookies"].items() if k not in cookies}
                if given.get("auth") in logins:
                    given["auth"] = None
            super().__init__(method, url, **given)

    # fsspec's cache goes by the class's name, and would give every server the first one's client.
    client["request_class"] = Request
    return {**options, "client_kwargs": client, "skip_instance_cache": True}


def _origin(url: Any) -> tuple[str, str, int]:
    return url.scheme, url.host, url.port
