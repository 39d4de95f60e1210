"""Which lesson each remembered example came from, so that a correction can take them back."""

from __future__ import annotations

import hashlib

import numpy as np

UNKNOWN_SOURCE = 0
"""Of what came from another project, whose keys mean other images, or from a state that kept no sources."""


def source_of(key: str) -> int:
    """A positive int64 that stands for a lesson's key."""
    digest = hashlib.sha256(key.encode(errors="replace")).digest()
    return int.from_bytes(digest[:7]) + 1


def unknown_sources(count: int) -> np.ndarray:
    return np.full(count, UNKNOWN_SOURCE, np.int64)
