"""Streamed shards as the command reads them."""

from __future__ import annotations

from typing import Any

from ..._io.locations import Location
from ...datasets._fields import Fields
from ...datasets._shard_format import ShardFormat, WindowParser
from ...datasets._streaming.shards import StreamedShards


class WholeRecords(StreamedShards):
    """A stream of shards whose records keep all their fields."""

    def __init__(self, locations: list[Location], format: type[ShardFormat]) -> None:
        super().__init__(locations)
        self._format = format(Fields("\0"))  # A record that lacks a field stays whole.

    def _parser(self) -> WindowParser:
        return WindowParser(self._format)

    def _by_record(self) -> Any:
        raise TypeError("these records are for the command, not for a loader")
