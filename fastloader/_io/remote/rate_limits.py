"""Finds how long a server has asked us to wait, and limits the sum of such waits."""

import contextlib
import email.utils
import logging
import random
import re
import time
from collections.abc import Mapping
from typing import Any

# This limits the waiting for one new byte. The Hugging Face Hub's quotas last five minutes.
LONGEST_WAIT = 900.0
_SECONDS = r"\d+(?:\.\d+)?"
_EARLIEST_UNIX_TIME = 1e9  # No wait is this long, and no server's clock is this early.
_CAUSES_TO_EXAMINE = 4

_log = logging.getLogger("fastloader")
# Many readers wait together, so this notes when the wait that was logged for each server ends.
_announced: dict[str, float] = {}


def _timestamp(text: str) -> float | None:
    with contextlib.suppress(ValueError, OverflowError):
        if parts := email.utils.parsedate_tz(text):
            return email.utils.mktime_tz(parts)
    return None


def _seconds_until(moment: float, headers: Mapping[str, str]) -> float:
    # The server's clock may differ from ours.
    return moment - (_timestamp(headers.get("date", "")) or time.time())


def _retry_after(headers: Mapping[str, str]) -> float:
    text = headers.get("retry-after", "").strip()
    if re.fullmatch(_SECONDS, text):
        return float(text)
    until = _timestamp(text)
    return 0 if until is None else _seconds_until(until, headers)


def _quota_resets(headers: Mapping[str, str]) -> list[float]:
    """Returns the seconds until each quota that is used up is renewed.

    The drafts of the standard write `"api";r=0;t=55`, or `remaining=0, reset=55`, or use a header
    for each number. Any response may carry these, so only a quota at 0 counts.
    """
    text = headers.get("ratelimit", "")
    items = [dict(re.findall(rf"(\w+)\s*=\s*({_SECONDS})", each)) for each in text.split(",")]
    found = [(item.get("r"), item.get("t", "")) for item in items]
    merged = {name: value for item in items for name, value in item.items()}
    found.append((merged.get("remaining"), merged.get("reset", "")))
    found.append((headers.get("ratelimit-remaining", "0"), headers.get("ratelimit-reset", "")))
    resets = (float(at) for left, at in found if left == "0" and re.fullmatch(_SECONDS, at))
    # GitLab gives the time of the reset, and not the seconds until then.
    return [at if at < _EARLIEST_UNIX_TIME else _seconds_until(at, headers) for at in resets]


def _headers_of(error: BaseException) -> Any:
    """botocore and huggingface_hub keep headers in a response; aiohttp keeps them on the error."""
    response = getattr(error, "response", None)
    if isinstance(response, Mapping):
        return response.get("ResponseMetadata", {}).get("HTTPHeaders")
    return getattr(error if response is None else response, "headers", None)


def seconds_asked_by(error: BaseException | None) -> float:
    """Returns the wait that the response behind any client's error asks for, or 0."""
    for _ in range(_CAUSES_TO_EXAMINE):
        if error is None:
            break
        if headers := _headers_of(error):
            lowered = {str(name).lower(): str(value) for name, value in headers.items()}
            return max(0, _retry_after(lowered), *_quota_resets(lowered))
        error = error.__cause__
    return 0


class WaitBudget:
    """Adds up the waits that a server asks for during one piece of work on the shard `name`."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._waited = 0.0

    def grant(self, seconds: float, failure: Exception) -> float | None:
        """Returns how long to wait, or None if the sum is too long, which it adds to `failure`."""
        self._waited += seconds
        if self._waited > LONGEST_WAIT:
            failure.args = (
                f"{failure} (it asks for a wait of {seconds:.0f} seconds, and fastloader waits "
                f"{LONGEST_WAIT:.0f} in all)",
            )
            return None
        server, now = "/".join(self._name.split("/")[:3]), time.monotonic()
        if seconds >= 1 and _announced.get(server, now) <= now:
            _announced[server] = now + seconds
            _log.warning(
                "fastloader: waiting %.0f seconds, as the server of %s asks", seconds, self._name
            )
        # Servers round to seconds, and ranks should not all come back at once.
        return seconds + random.SystemRandom().uniform(0, min(seconds, 1))
