"""Starts and stops `breakfix connect`."""

import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from breakfix.errors import UnreachableError

START_TIMEOUT_SECONDS = 120
# Runs the command until its own input has a line or closes, so that `connect` stops even if Python is killed.
SUPERVISOR = 'exec 3<&0; "$@" & child=$!; { read -r _ <&3; kill "$child"; } & wait "$child"; kill $!'


@contextmanager
def connect(context: str = "kind-breakfix", *, namespace: str | None = None, binary: str = "breakfix") -> Iterator[str]:
    """Runs `breakfix connect --agent` on a free port until the block ends, and gives its URL.

    The default is never the current context, which may be a cluster that someone cares about.
    """
    program = shutil.which(binary)
    if program is None:
        raise UnreachableError(f"cannot find the program {binary!r}: put it on PATH, or give its path as `binary`")
    command = [program, "connect", "--agent", "--port=0", f"--context={context}"]
    command += [f"--namespace={namespace}"] if namespace else []
    with tempfile.NamedTemporaryFile(prefix="breakfix-connect-") as log:
        # In a session of its own it outlives Ctrl-C, so that episodes can still be given up.
        process = subprocess.Popen(
            ["sh", "-c", SUPERVISOR, "sh", *command],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            yield _await_url(process, Path(log.name))
        finally:
            process.communicate(b"\n")


def _await_url(process: subprocess.Popen[bytes], log: Path) -> str:
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while True:
        has_failed = process.poll() is not None or time.monotonic() > deadline
        printed = log.read_text(errors="replace")
        if has_failed:
            raise UnreachableError(f"`breakfix connect` did not start: {printed.strip() or 'it printed nothing'}")
        if found := re.search(r" is at (http://127\.0\.0\.1:\d+)\n", printed):
            return found[1]
        time.sleep(0.05)
