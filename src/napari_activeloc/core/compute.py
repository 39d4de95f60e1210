"""Compiled kernels, and the thread pool that runs them.

Results must not depend on the number of threads: cut work into pieces by the data, give each piece
its own random generator, and combine the pieces in order.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar, cast

import numba
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

THREADS_VARIABLE = "ACTIVELOC_THREADS"
_THREAD_PREFIX = "activeloc-compute"


def kernel(function: Function) -> Function:
    """Compile a hot loop so that it releases the GIL. It must not rely on NaN or infinity.

    numba's own `prange` is avoided: its fallback threading layer aborts on concurrent calls.
    """
    # A callee that is not inlined exists in two versions that round differently, and which one runs
    # depends on whether the kernel came from the cache.
    options: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy", "forceinline": True}
    try:
        return cast(Function, numba.njit(function, cache=True, **options))
    except RuntimeError:  # a read-only install with no writable cache folder
        return cast(Function, numba.njit(function, **options))


def thread_count() -> int:
    """The cores this process may use, or `ACTIVELOC_THREADS`."""
    return max(1, int(os.environ.get(THREADS_VARIABLE) or vars(numba.config)["NUMBA_DEFAULT_NUM_THREADS"]))


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    import scipy.linalg  # noqa: F401  # loads scipy's own BLAS, so that the limit reaches it

    # BLAS threads would compete with the pool, and their sums depend on how many there are.
    threadpool_limits(1, user_api="blas")
    return ThreadPoolExecutor(threads, _THREAD_PREFIX)


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`map` on all cores, in order. A call from inside the pool runs in place, so nesting is safe."""
    if threading.current_thread().name.startswith(_THREAD_PREFIX):
        return [function(item) for item in items]
    return list(_pool(thread_count()).map(function, items))
