"""An HTTP server that costs almost nothing, since it shares the loader's cores. It answers each
request after a delay, with sendfile.

    python -m benchmarks.file_server FOLDER SECONDS    prints its port, and ends with its input
"""

import contextlib
import os
import socket
import sys
import threading
import time
from pathlib import Path


def answer(connection, folder, delay):
    with connection, connection.makefile("rb") as request, contextlib.suppress(ConnectionError):
        name, *_ = [line.split()[1] for line in iter(request.readline, b"\r\n")]
        time.sleep(delay)
        with open(folder / Path(name.decode()).name, "rb") as file:
            size, sent = os.fstat(file.fileno()).st_size, 0
            head = f'HTTP/1.1 200 OK\r\nContent-Length: {size}\r\nETag: "1"\r\n'
            connection.sendall(f"{head}Connection: close\r\n\r\n".encode())
            while sent < size:
                sent += os.sendfile(connection.fileno(), file.fileno(), sent, size - sent)


def serve(listener, folder, delay):
    while True:
        connection, _ = listener.accept()
        threading.Thread(target=answer, args=(connection, folder, delay), daemon=True).start()


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    # A system's default may pace packets with timers, which on loopback only burns our cores.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
    arguments = listener, Path(sys.argv[1]), float(sys.argv[2])
    threading.Thread(target=serve, args=arguments, daemon=True).start()
    print(listener.getsockname()[1], flush=True)
    sys.stdin.read()
