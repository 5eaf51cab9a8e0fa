"""One JSON object a line on standard output."""

import os
import signal
import sys

import msgspec


def print_json(value: object) -> None:
    try:
        sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")
        sys.stdout.buffer.flush()  # an arm is waiting
    except BrokenPipeError:
        # The reader has gone. End as a shell expects, but by unwinding, so that files close.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
