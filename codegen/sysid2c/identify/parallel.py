"""Parallel execution of a search's tasks through joblib: on threads, or on a Dask cluster."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController
lazy import joblib

from sysid2c.common.errors import ModelError

Task = tuple[Any, ...]  # a function, followed by its arguments
TaskRunner = Callable[[Sequence[Task]], list[Any]]
ProgressCallback = Callable[[str, float], None]  # receives a task's name and its completed fraction

_CONNECT_TIMEOUT_SECONDS = 10
_POLL_INTERVAL_SECONDS = 0.05
_MIN_THREADED_ROWS = 2000  # with fewer, threads lose more time waiting for the GIL than they save


@contextmanager
def open_worker_pool(
    jobs: int | None, scheduler: str | None, row_count: int
) -> Iterator[TaskRunner]:
    """Yield a function that runs a list of tasks and returns their results in the same order.

    Parameters
    ----------
    jobs
        The number of workers. None means all cores for a long log or a cluster, else one.
    scheduler
        The address of a Dask scheduler, or None to use threads of this process.
    row_count
        The length of the log that the tasks work on.
    """
    jobs = jobs or (-1 if scheduler or row_count >= _MIN_THREADED_ROWS else 1)
    with ExitStack() as stack:
        stack.enter_context(limit_blas_threads())
        if scheduler:
            stack.enter_context(_connect_to_scheduler(scheduler))
        stack.enter_context(joblib.parallel_config("dask" if scheduler else "threading"))
        parallel = stack.enter_context(joblib.Parallel(jobs, batch_size=1))
        run_task = joblib.delayed(_run_task)
        yield lambda tasks: list(parallel(run_task(task, bool(scheduler)) for task in tasks))


def run_concurrently[A, B](
    foreground: Callable[[ProgressCallback | None], A],
    background: Callable[[ProgressCallback | None], B],
    progress: ProgressCallback | None,
    row_count: int,
    *,
    is_serial: bool = False,
) -> tuple[A, B]:
    """Run two searches, on a thread each if the log is short, and return both results.

    This is how a short log uses a second core: its tasks are too small for a worker pool.

    Parameters
    ----------
    foreground
        The search whose progress is reported. It receives the callback to report to.
        That callback raises CancelledError after an interrupt or a failure.
    background
        The other search, whose progress is not reported while both run at once.
    progress
        The user's callback, if any.
    row_count
        The length of the log.
    is_serial
        Whether the searches must run one after the other, as under a time budget.
    """
    if row_count >= _MIN_THREADED_ROWS:
        return foreground(progress), background(progress)
    cancelled = threading.Event()

    def report_progress(is_visible: bool, task: str, fraction: float) -> None:
        if cancelled.is_set():
            raise CancelledError
        if is_visible and progress:
            progress(task, fraction)

    # The BLAS limit is process-wide, so it spans both searches: one must not lift it for the other.
    with _get_thread_controller().limit(limits=1, user_api="blas"), ThreadPoolExecutor(2) as pool:
        if is_serial or joblib.cpu_count() < 2:
            return foreground(progress), background(progress)
        # The main thread only waits. If it searched too, Ctrl-C could leave it holding Numba's
        # compiler lock, and the other thread would block forever.
        try:
            first = pool.submit(foreground, partial(report_progress, True))
            second = pool.submit(background, partial(report_progress, False))
            return _wait_for_result(first), _wait_for_result(second)
        finally:
            cancelled.set()


def _wait_for_result[T](future: Future[T]) -> T:
    """Return the result of `future`, by polling: after Polars is imported, Ctrl-C ends no wait."""
    while not future.done():
        wait([future], _POLL_INTERVAL_SECONDS)
    return future.result()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, and silence NumPy's floating-point warnings, within the block.

    With more threads BLAS sums in another order, so results would depend on the machine. A
    candidate model may overflow, which only makes it lose the comparison.
    """
    with _get_thread_controller().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        yield


@cache
def _get_thread_controller() -> Any:
    """Return the controller of the native thread pools. Creating it scans the loaded libraries."""
    return ThreadpoolController()


def _run_task(task: Task, is_remote: bool) -> Any:
    """Call the function of `task` with its arguments, under the settings of a search."""
    if is_remote:  # the limit is never lifted, since the worker's other threads may be in a task
        _get_thread_controller().limit(limits=1, user_api="blas")
    function, *arguments = task
    with np.errstate(all="ignore"):
        return function(*arguments)


def _connect_to_scheduler(address: str) -> Any:
    """Return a Dask client for the scheduler at `address`, once that has at least one worker."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ModelError(
            'A scheduler needs Dask. Install sysid2c with its extra: pip install ".[cluster]"'
        ) from error
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot reach the Dask scheduler {address!r}: {error}.") from error
    try:
        client.wait_for_workers(1, timeout=_CONNECT_TIMEOUT_SECONDS)
    except TimeoutError as error:
        client.close()
        raise ModelError(f"The Dask scheduler {address!r} has no workers.") from error
    return client
