"""How long work reports its progress, and how it is cancelled."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Called often with the fraction done. It may raise `Cancelled`, which must leave nothing half made."""


def silent(fraction: float) -> None:
    """The progress callback of work that nobody watches."""


def step_of(progress: Progress, index: int, count: int) -> Progress:
    """A callback for one of `count` equal stages."""
    return portion(progress, index / count, (index + 1) / count)


def portion(progress: Progress, start: float, end: float) -> Progress:
    """A callback for the stage that fills `start` to `end` of the whole."""
    return lambda fraction: progress(start + (end - start) * fraction)
