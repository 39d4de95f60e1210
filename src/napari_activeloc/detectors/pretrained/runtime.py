"""Where torch's work runs: on a GPU if there is one, and otherwise piece by piece on the thread pool."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

from napari_activeloc.core.compute import parallel_map
from napari_activeloc.core.progress import Progress, silent

Item = TypeVar("Item")
Result = TypeVar("Result")
Weights = dict[str, torch.Tensor]

CPU = torch.device("cpu")

_log = logging.getLogger(__name__)
_gpu_failed = threading.Event()
_gpu_turn = threading.Lock()
"""Apple's MPS aborts the process when two threads use it at once."""


@cache
def _best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or CPU


def on_best_device(work: Callable[[torch.device, Progress], Result], progress: Progress = silent) -> Result:
    """Run `work` on the GPU. If that fails, run it again on the CPU, which then does all later work too.

    Threads take turns on the GPU. `work` gets a `progress` during which the others may have theirs.
    """

    def between_turns(fraction: float) -> None:
        _gpu_turn.release()
        try:
            progress(fraction)
        finally:
            _gpu_turn.acquire()

    if _best_device() != CPU and not _gpu_failed.is_set():
        try:
            with _gpu_turn:
                return work(_best_device(), between_turns)
        except RuntimeError as error:  # CUDA has a subclass for running out of memory, but MPS has none
            _log.warning("The GPU failed, so the network runs on the CPU from now on: %s", error)
            _gpu_failed.set()
    return work(CPU, progress)


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def map_on(device: torch.device, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`map`. On the CPU each item gets one core, since sums that torch shares out depend on the core count.

    The limit is the pool thread's own, so other users of torch in this process don't notice it.
    """
    if device != CPU:
        return list(map(function, items))

    def on_one_core(item: Item) -> Result:
        torch.get_num_threads()  # torch sets a thread's own count at its first call
        with _openmp().limit(limits=1):
            return function(item)

    return parallel_map(on_one_core, items)


def call_on(device: torch.device, function: Callable[[], Result]) -> Result:
    """`map_on` for one piece of work."""
    return map_on(device, lambda _: function(), [None])[0]


def moved(weights: Weights, device: torch.device) -> Weights:
    return {name: tensor.to(device) for name, tensor in weights.items()}
