"""Where jobs run: on this machine's cores, or on a Dask cluster. Both outlive a killed worker."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any

from trispike.support.errors import InputError, RunError
from trispike.support.extras import require

JobFunction = Callable[[Any], str]
# For each job, as it ends: its key, the function's result or None, and why it failed or None.
Ended = Iterator[tuple[str, str | None, str | None]]
# Applies a function to jobs, which are given by their keys.
Workers = Callable[[JobFunction, Mapping[str, Any]], Ended]
ATTEMPTS = 3  # of a job whose worker dies
CONNECT_WITHIN_S = 15
FIRST_WORKER_WITHIN_S = 60
THREADS_VARIABLE = "TRISPIKE_THREADS"
MOST_THREADS = 1024


def core_count() -> int:
    """How many cores this process may run on."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_count() -> int:
    """How many threads one job may use."""
    given = os.environ.get(THREADS_VARIABLE, "").strip()
    if not given:
        return core_count()
    if not given.isdecimal() or not 1 <= int(given) <= MOST_THREADS:
        raise InputError(f"{THREADS_VARIABLE} must be from 1 to {MOST_THREADS}, not {given}")
    return int(given)


@contextmanager
def only_threads(count: int) -> Iterator[None]:
    """Limits the threads of this process, and of any process that it starts meanwhile."""
    before = os.environ.get(THREADS_VARIABLE, "")
    os.environ[THREADS_VARIABLE] = str(count)
    try:
        yield
    finally:
        os.environ[THREADS_VARIABLE] = before


def own_worker(function: JobFunction, jobs: Mapping[str, Any]) -> Ended:
    """Runs the jobs in this process, which is safe from any script.

    A new process imports the user's script again, and so needs its `if __name__` guard.
    """
    for key, job in jobs.items():
        yield key, *_guarded(function, job)


@contextmanager
def local_workers(count: int | None = None) -> Iterator[Workers]:
    """`count` processes, or one for each core. A job whose process dies is started again."""

    # A pool for each process: one death would break a shared pool, and blame every job in it.
    def new_pool() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _follow_parent)

    idle = [new_pool() for _ in range(count or core_count())]
    running: dict[Future[Any], tuple[str, ProcessPoolExecutor]] = {}

    def run(function: JobFunction, jobs: Mapping[str, Any]) -> Ended:
        waiting = deque(jobs)
        deaths: Counter[str] = Counter()
        while waiting or running:
            while waiting and idle:
                try:
                    pool = idle.pop()
                    future = pool.submit(_guarded, function, jobs[waiting[0]])
                    running[future] = (waiting.popleft(), pool)
                except BrokenProcessPool:  # it died between two jobs
                    idle.append(new_pool())
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                key, pool = running.pop(future)
                if isinstance(future.exception(), BrokenProcessPool):
                    idle.append(new_pool())
                    deaths[key] += 1
                    if deaths[key] < ATTEMPTS:
                        waiting.append(key)
                        continue
                else:
                    idle.append(pool)
                yield key, *_ended(future)

    earlier_children = set(multiprocessing.active_children())
    try:
        yield run
    finally:
        if running:  # after an interruption, nothing should wait for those jobs
            for process in set(multiprocessing.active_children()) - earlier_children:
                process.kill()
        for pool in (*idle, *(pool for _, pool in running.values())):
            pool.shutdown()


def _follow_parent() -> None:
    """The parent handles Ctrl-C; and however it ends, its workers must not stay behind."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    os.environ[THREADS_VARIABLE] = "1"  # the workers have a core each
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def dask_workers(scheduler: str) -> Iterator[Workers]:
    require("dask", "--scheduler", "distributed")
    import distributed

    try:
        client = distributed.Client(scheduler, timeout=CONNECT_WITHIN_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}: {error}") from None

    def run(function: JobFunction, jobs: Mapping[str, Any]) -> Ended:
        # Dask itself hands a dead worker's job to another.
        keys = {
            client.submit(_guarded, function, job, pure=False): key for key, job in jobs.items()
        }
        for future in distributed.as_completed(keys, loop=client.loop):
            yield keys[future], *_ended(future)

    with client:
        try:
            client.wait_for_workers(1, timeout=FIRST_WORKER_WITHIN_S)
        except TimeoutError:
            raise RunError(f"the scheduler at {scheduler} has no workers") from None
        yield run


def _guarded(function: JobFunction, job: Any) -> tuple[str | None, str | None]:
    """An error travels back as text, because not every exception can be unpickled."""
    try:
        return function(job), None
    except (InputError, RunError) as error:
        return None, str(error)
    except Exception as error:
        return None, f"{type(error).__name__}: {error}"


def _ended(future: Any) -> tuple[str | None, str | None]:
    try:
        return future.result()
    except Exception as error:
        return None, f"its worker was lost: {error}"
