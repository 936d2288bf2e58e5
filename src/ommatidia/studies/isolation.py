"""Calling a function in a process of its own, which ends when its caller does.

A trial that runs out of memory then takes no other with it, and PyTorch's global seed is its own.
The pickles here only cross a pipe between a parent and its child.
"""

import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ommatidia.errors import InputError

# glibc would hand each step's large arrays back to the system, and fault them in again at the next.
_KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_MMAP_THRESHOLD_": "1000000000"}


class Failure(NamedTuple):
    """Stands in for the result of a call that did not return."""

    message: str


def isolated(call: Callable[[], Any], log: Path, threads: int) -> Any:
    """What `call` returns, or a `Failure`. Whatever it prints is added to `log`."""
    log.parent.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-P", "-m", __name__]
    environment = {"OMP_NUM_THREADS": str(threads), **_KEEP_MEMORY, **os.environ}
    pipe = subprocess.PIPE
    with (
        log.open("ab") as errors,
        subprocess.Popen(
            command, bufsize=0, stdin=pipe, stdout=pipe, stderr=errors, env=environment
        ) as child,
    ):
        assert child.stdin is not None
        assert child.stdout is not None
        with suppress(BrokenPipeError), open(child.stdin.fileno(), "wb", closefd=False) as stream:
            pickle.dump(call, stream)
        answer = child.stdout.read()
        status = child.wait()
    if status != 0:
        return Failure(f"its process ended with status {status}; see {log}")
    return pickle.loads(answer)


def _serve() -> None:
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)
        call = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        try:
            result = call()
        except Exception as error:
            traceback.print_exc()
            cause = str(error) if isinstance(error, InputError) else repr(error)
            result = Failure(" ".join(cause.split()))
        pickle.dump(result, answer)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    # Through the module's real name, or its `Failure` would be another class than the parent's.
    from ommatidia.studies import isolation

    isolation._serve()
