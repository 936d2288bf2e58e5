"""Where a study's tasks run: in processes on this machine, or on a Dask cluster.

Each has a process of its own, which ends when its caller does. A trial that runs out of memory
then takes no other with it, and PyTorch's global seed is its own.
"""

import multiprocessing
import os
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, NamedTuple

from loky.backend import get_context

from ommatidia.errors import InputError

MAX_DEFAULT_JOBS = 8

# glibc would hand each step's large arrays back to the system, and fault them in again at the next.
_KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_MMAP_THRESHOLD_": "1000000000"}


class Failure(NamedTuple):
    """Stands in for the result of a call that did not return."""

    message: str


class Task(NamedTuple):
    call: Callable[[], Any]
    log: Path


class Workers(NamedTuple):
    at_once: int
    """How many jobs run at once."""
    run: Callable[[Sequence[Task]], Iterator[tuple[int, Any]]]
    """Yields each job's index and its result or `Failure`, as it ends."""


@contextmanager
def local_workers(count: int | None = None) -> Iterator[Workers]:
    """`count` processes, which share this machine's cores. By default there is one for each."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    count = count or min(cores, MAX_DEFAULT_JOBS)
    threads = max(1, cores // count)

    # Unlike an executor's, this pool's threads do not keep an interrupted program alive.
    with ThreadPool(count) as pool:

        def run(jobs: Sequence[Task]) -> Iterator[tuple[int, Any]]:
            return pool.imap_unordered(lambda i: (i, isolated(*jobs[i], threads)), range(len(jobs)))

        yield Workers(count, run)


@contextmanager
def dask_workers(address: str) -> Iterator[Workers]:
    """A process for each thread of a cluster's workers. A lost worker's jobs move to another."""
    from distributed import Client, as_completed

    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there ({error})") from None

    def run(jobs: Sequence[Task]) -> Iterator[tuple[int, Any]]:
        futures = {
            client.submit(isolated, *job, 1, pure=False, priority=-index): index
            for index, job in enumerate(jobs)
        }
        for future in as_completed(futures, loop=client.loop):
            if future.status == "finished":
                yield futures[future], future.result()
            else:
                cause = future.exception() if future.status == "error" else "the job was cancelled"
                yield futures[future], Failure(f"on the cluster, {cause}")

    with client:
        yield Workers(max(1, sum(client.nthreads().values())), run)


def isolated(call: Callable[[], Any], log: Path, threads: int) -> Any:
    """What `call` returns, or a `Failure`. Whatever it prints is added to `log`."""
    log.parent.mkdir(parents=True, exist_ok=True)
    # A Dask worker is a daemon, which may have no children lest they outlive it. Ours do not.
    multiprocessing.current_process().daemon = False
    context = get_context("loky")
    ours, theirs = context.Pipe()
    environment = {"OMP_NUM_THREADS": str(threads), **_KEEP_MEMORY, **os.environ}
    child = context.Process(target=_serve, args=(theirs, log), env=environment, daemon=True)
    with theirs:
        child.start()
    answers = []
    with ours:
        with suppress(EOFError, ConnectionError):
            ours.send(call)
            answers.append(ours.recv())
        child.join()  # Closing the pipe first would end it before it has freed its locks.
    return (
        answers[0]
        if answers
        else Failure(f"its process ended with status {child.exitcode}; see {log}")
    )


def _serve(parent: Connection, log: Path) -> None:
    with log.open("ab") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    try:
        call = parent.recv()
        threading.Thread(target=_end_with, args=[parent], daemon=True).start()
        result = call()
    except Exception as error:
        traceback.print_exc()
        cause = str(error) if isinstance(error, InputError) else repr(error)
        result = Failure(" ".join(cause.split()))
    print(end="", flush=True)
    parent.send(result)


def _end_with(parent: Connection) -> None:
    """The parent sends nothing more, so this waits until its end of the pipe closes."""
    with suppress(OSError):
        parent.poll(None)
    os._exit(1)
