"""The trees, with the one pool of patches that their leaves keep between them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_activeloc.core.compute import parallel_map
from napari_activeloc.detectors.common.cell_hog import block_length
from napari_activeloc.detectors.common.sources import UNKNOWN_SOURCE, unknown_sources
from napari_activeloc.detectors.hough.patches import Patches
from napari_activeloc.detectors.hough.settings import HoughSettings
from napari_activeloc.detectors.hough.splitting import grow_tree
from napari_activeloc.detectors.hough.tree import Tree

_POOL_BYTES = 24_000_000
"""About a dozen frames' patches. A larger pool gives better splits, and is copied in every update."""


@dataclass(frozen=True)
class Forest:
    """Hough trees that can go on growing."""

    trees: tuple[Tree, ...]
    pool: Patches
    leaves: np.ndarray
    """int32 (tree, patch): the leaf that keeps each patch of the pool, or -1."""

    @classmethod
    def blank(cls, settings: HoughSettings, channels: int) -> Forest:
        trees = (Tree.blank(1, settings.votes_per_leaf),) * settings.trees
        blocks = np.empty((0, block_length(channels)), np.uint8)
        pool = Patches(blocks, np.empty((0, 4), np.int8), unknown_sources(0))
        return cls(trees, pool, np.empty((settings.trees, 0), np.int32))

    @cached_property
    def object_probabilities(self) -> list[np.ndarray]:
        return [tree.object_probabilities() for tree in self.trees]

    def grow(self, new: Patches, settings: HoughSettings, rng: np.random.Generator) -> Forest:
        """This forest after more patches. When the pool is full, random old patches make room."""
        kept = np.flatnonzero((self.leaves >= 0).any(0))
        added, length = new.blocks.shape
        room = max(_POOL_BYTES // length - added, added)
        if len(kept) > room:
            kept = np.sort(rng.choice(kept, room, replace=False))
        pool = self._next_pool(kept, new)
        rngs = rng.spawn(len(self.trees))

        def grow_one(n: int) -> tuple[Tree, np.ndarray]:
            return grow_tree(self.trees[n], self.leaves[n, kept], pool.blocks, pool.votes, settings, rngs[n])

        trees, leaves = zip(*parallel_map(grow_one, range(len(self.trees))), strict=True)
        return Forest(trees, pool, np.array(leaves))

    def without(self, sources: np.ndarray) -> Forest:
        """This forest less the patches of some lessons. Those that have left the pool stay counted."""
        is_dropped = np.isin(self.pool.sources, sources)
        if not is_dropped.any():
            return self
        blocks = self.pool.blocks[is_dropped]
        votes = self.pool.votes[is_dropped]
        trees = tuple(tree.without(blocks, votes) for tree in self.trees)
        # No leaf keeps them now, so they leave the pool when it is next copied.
        pool = self.pool._replace(sources=np.where(is_dropped, UNKNOWN_SOURCE, self.pool.sources))
        return replace(self, trees=trees, pool=pool, leaves=np.where(is_dropped, -1, self.leaves))

    def _next_pool(self, kept: np.ndarray, new: Patches) -> Patches:
        """The kept patches, then the new. The blocks are large, so they are copied once, on two threads."""
        blocks = np.empty((len(kept) + len(new.blocks), new.blocks.shape[1]), np.uint8)
        blocks[len(kept) :] = new.blocks

        def copy(half: slice) -> None:
            np.take(self.pool.blocks, kept[half], axis=0, out=blocks[half], mode="clip")

        parallel_map(copy, [slice(0, len(kept) // 2), slice(len(kept) // 2, len(kept))])
        votes = np.vstack([self.pool.votes[kept], new.votes])
        return Patches(blocks, votes, np.concatenate([self.pool.sources[kept], new.sources]))
