"""Reading a model's arrays back. Kernels trust shapes and indices, so each is checked on the way in."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import DTypeLike

State = Mapping[str, np.ndarray]

_LARGEST = 1e9


def require(holds: bool | np.bool_, name: str) -> None:
    if not holds:
        raise ValueError(f"The model's {name!r} is damaged.")


def read_array(
    state: State,
    name: str,
    dtype: DTypeLike,
    shape: tuple[int | None, ...],
    low: float = -_LARGEST,
    high: float = _LARGEST,
) -> np.ndarray:
    """A side of None may have any length."""
    array = np.asarray(state[name])
    require(array.dtype == dtype and array.ndim == len(shape), name)
    require(all(wanted in (None, side) for wanted, side in zip(shape, array.shape, strict=True)), name)
    require(array.size == 0 or (low <= float(array.min()) and float(array.max()) <= high), name)
    return np.require(array, requirements=["C_CONTIGUOUS", "WRITEABLE", "ALIGNED"])
