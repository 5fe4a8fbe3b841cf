"""What each system's module provides."""

import socket
from collections.abc import Sequence
from typing import Protocol


class System(Protocol):
    """The calls that differ. Those that take a process's id accept one that has ended.

    Attributes:
        USER_CACHES: Where programs keep their caches, unless XDG_CACHE_HOME says otherwise.
        PACKETS: The type of a local socket that keeps packets whole and in order.
        CLOSE_ON_EXEC: The flag of `recvmsg` that keeps descriptors from other programs, if any.
    """

    USER_CACHES: str
    PACKETS: socket.SocketKind
    CLOSE_ON_EXEC: int

    def allowed_cpus(self) -> int:
        """Counts the cores that this process may run on."""

    def container_cpus(self) -> float:
        """Returns how many cores all the processes of this container may keep busy."""

    def container_memory(self) -> int:
        """Returns the bytes of memory that all the processes of this container may use."""

    def resident_bytes(self) -> int:
        """Returns the resident memory of this process, or 0 where the system does not tell."""

    def worker_times(self, tasks: Sequence[int]) -> dict[int, tuple[int, int]]:
        """Returns the nanoseconds that these threads or processes have run and waited for a core.

        Only the growth of a key's entry has a meaning. What the system does not tell is left out.
        """

    def keep_freed_memory(self) -> None:
        """Has malloc keep large blocks for the next batch, unless the user has tuned it."""

    def shared_file(self, name: str) -> int:
        """Opens an empty file in memory that has no path. It may be sized once, and then mapped.

        Its `name` has at most 16 characters, and is only for those who list a process's mappings.
        """

    def room_for_torch_to_share(self) -> int:
        """Returns how many more bytes torch could move into its own shared memory."""

    def packet_sockets(self) -> tuple[socket.socket, socket.socket]:
        """Returns two connected sockets of the type PACKETS, for packets of up to 64 KiB."""

    def wait_for_room(self, sender: socket.socket) -> None:
        """Waits, for a fraction of a second at most, until it is worth trying to send again."""

    def descriptor_paths(self) -> dict[int, str | None]:
        """Maps this process's descriptors to paths, if any, that open their regular files anew."""

    def process_ids(self) -> list[int]: ...

    def parent_and_session(self, pid: int) -> tuple[int, int] | None:
        """Returns None for a process that has ended."""

    def command_line(self, pid: int) -> bytes:
        """Returns the arguments, with a zero byte after each. It is empty if it is not known."""

    def environment(self, pid: int) -> bytes:
        """Returns the variables that a process started with, in the form of `command_line`."""

    def has_terminal(self, pid: int) -> bool | None:
        """Returns whether a process reads from a terminal, or None if that is not known."""
