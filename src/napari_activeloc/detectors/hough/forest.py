"""The trees, with the one pool of patches that their leaves keep between them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_activeloc.core.compute import parallel_map
from napari_activeloc.detectors.common.cell_hog import block_length
from napari_activeloc.detectors.hough.settings import HoughSettings
from napari_activeloc.detectors.hough.tree import Tree, grown

_POOL_BYTES = 24_000_000


@dataclass(frozen=True)
class Forest:
    trees: tuple[Tree, ...]
    patches: np.ndarray
    votes: np.ndarray
    leaves: np.ndarray
    """int32 (tree, patch): the leaf that keeps each patch, or -1."""

    @classmethod
    def blank(cls, settings: HoughSettings, channels: int) -> Forest:
        return cls(
            (Tree.blank(1, settings.votes_per_leaf),) * settings.trees,
            np.empty((0, block_length(channels)), np.uint8),
            np.empty((0, 4), np.int8),
            np.empty((settings.trees, 0), np.int32),
        )

    @cached_property
    def chances(self) -> list[np.ndarray]:
        return [tree.chances() for tree in self.trees]

    def grown(
        self, patches: np.ndarray, votes: np.ndarray, settings: HoughSettings, rng: np.random.Generator
    ) -> Forest:
        """This forest after more patches. When the pool is full, random old patches make room."""
        kept = np.flatnonzero((self.leaves >= 0).any(0))
        room = max(_POOL_BYTES // patches.shape[1] - len(patches), len(patches))
        if len(kept) > room:
            kept = np.sort(rng.choice(kept, room, replace=False))
        pool = np.empty((len(kept) + len(patches), patches.shape[1]), np.uint8)
        pool[len(kept) :] = patches

        def copy(half: slice) -> None:
            np.take(self.patches, kept[half], axis=0, out=pool[half], mode="clip")

        parallel_map(copy, [slice(0, len(kept) // 2), slice(len(kept) // 2, len(kept))])
        votes, generators = np.vstack([self.votes[kept], votes]), rng.spawn(len(self.trees))
        results = parallel_map(
            lambda i: grown(self.trees[i], self.leaves[i, kept], pool, votes, settings, generators[i]),
            range(len(self.trees)),
        )
        trees, leaves = zip(*results, strict=True)
        return Forest(trees, pool, votes, np.array(leaves))
