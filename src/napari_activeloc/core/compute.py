"""Compiled kernels, and the thread pool that runs them.

Results must not depend on the number of threads: cut work into pieces by the data, give each piece
its own random generator, and combine the pieces in order.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from typing import Any, TypeVar, cast

import numba
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

THREADS_VARIABLE = "ACTIVELOC_THREADS"
BACKGROUND_THREAD = "activeloc-background"
"""The name of a thread whose work nobody waits for."""
_THREAD_PREFIX = "activeloc-compute"


def kernel(function: Function) -> Function:
    """Compile a hot loop so that it releases the GIL. It must not rely on NaN or infinity.

    numba's own `prange` is avoided: its fallback threading layer aborts on concurrent calls.
    """
    return _compiled(function)


def inner_kernel(function: Function) -> Function:
    """A `kernel` that others call in a hot loop, and that creates no array.

    It counts no references to its arguments. With a tuple of ten arrays, that took nine tenths of the time.
    """
    return _compiled(function, _nrt=False)


def _compiled(function: Function, **options: Any) -> Function:
    # A callee that is not inlined exists in two versions that round differently, and which one runs
    # depends on whether the kernel came from the cache.
    options |= {"nogil": True, "fastmath": True, "error_model": "numpy", "forceinline": True}
    try:
        return cast(Function, numba.njit(function, cache=True, **options))
    except RuntimeError:  # a read-only install with no writable cache folder
        return cast(Function, numba.njit(function, **options))


def thread_count() -> int:
    """The cores this process may use, or `ACTIVELOC_THREADS`."""
    return max(1, int(os.environ.get(THREADS_VARIABLE) or vars(numba.config)["NUMBA_DEFAULT_NUM_THREADS"]))


class _BlasLimit:
    """Holds BLAS to one thread while any of our work runs, and then gives the host program its setting back.

    BLAS threads would compete with the pool, and their sums depend on how many there are.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit.enter_context(_blas_libraries().limit(limits=1))
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.close()


single_threaded_blas = _BlasLimit()


@cache
def _blas_libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # loads scipy's own BLAS, so that the limit reaches it

    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(threads: int, background: bool) -> ThreadPoolExecutor:
    """Background work has a pool of its own, so that nothing the user waits for is queued behind it."""
    return ThreadPoolExecutor(threads, _THREAD_PREFIX)


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`map` on all cores, in order. A call from inside the pool runs in place, so nesting is safe."""
    thread = threading.current_thread().name
    if thread.startswith(_THREAD_PREFIX):
        return [function(item) for item in items]
    with single_threaded_blas:
        return list(_pool(thread_count(), thread == BACKGROUND_THREAD).map(function, items))
