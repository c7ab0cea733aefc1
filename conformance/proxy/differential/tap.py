"""Stands before a server's command, and appends each line in either direction to a log."""

import os
import subprocess
import sys
import threading
from typing import IO


def record(path: str, sender: str, message: bytes) -> None:
    with open(path, "ab", buffering=0) as log:
        log.write(sender.encode() + b" " + message.strip() + b"\n")


def relay(path: str, sender: str, source: IO[bytes], sink: IO[bytes]) -> None:
    try:
        with sink:
            for line in source:
                record(path, sender, line)
                sink.write(line)
                sink.flush()
    except BrokenPipeError:
        pass


def main(path: str, *command: str) -> None:
    record(path, "start", b"{}")
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert server.stdin and server.stdout
    requests = (path, "client", sys.stdin.buffer, server.stdin)
    threading.Thread(target=relay, args=requests, daemon=True).start()
    relay(path, "server", server.stdout, sys.stdout.buffer)
    # An ordinary exit would wait for the thread that reads standard input.
    os._exit(server.wait())


if __name__ == "__main__":
    main(*sys.argv[1:])
