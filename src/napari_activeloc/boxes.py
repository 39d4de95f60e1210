"""Boxes, and their overlap, matching and suppression.

Coordinates are pixel edges counted from 0, so width = x_max - x_min. In arrays, a box is a row
(x_min, y_min, x_max, y_max), and such an (n, 4) array is called `edges`.

In a z stack a row goes on with (z_min, z_max). An array that may have these two columns is called `bounds`.
Overlap, matching and suppression take bounds, so two objects above one another stay two. Centres, sizes and
areas are those seen from above.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.masks import Mask

DEFAULT_LABEL = "object"
SAME_OBJECT = 0.5
"""Boxes that overlap by more than this (intersection over union) mark the same object."""
SAME_PLACE = 0.3
"""Boxes that overlap by more than this lie on one object, though one may fit it badly or be a plane away."""

Edges = tuple[float, float, float, float]
"""(x_min, y_min, x_max, y_max) of a box or a region."""
Bounds = tuple[float, ...]
"""A box's edges and then, in a z stack, its z_min and z_max."""
Origin = Literal["drawn", "accepted", "imported", "predicted"]


@dataclass(frozen=True, slots=True)
class Box:
    """An upright box. An unsure one ("maybe", VOC's "difficult") is neither an object nor background.

    A project fills in `id` and `origin` on the boxes it gives, `probability` on the detector's, and in a
    sequence `track`. They take no part in comparisons, so a box that comes back from a project equals the one
    that went in.
    """

    x_min: float
    y_min: float
    x_max: float
    y_max: float
    label: str = DEFAULT_LABEL
    score: float | None = None
    unsure: bool = False
    track: int | None = field(default=None, compare=False, kw_only=True)
    """The object's number within its sequence."""
    z_min: float | None = field(default=None, kw_only=True)
    z_max: float | None = field(default=None, kw_only=True)
    """Its extent through a z stack, as edges of planes counted from 0. Both are given, or neither."""
    occluded: bool = field(default=False, compare=False, repr=False, kw_only=True)
    """Whether something hides a part of it."""
    id: int | None = field(default=None, compare=False, repr=False, kw_only=True)
    origin: Origin | None = field(default=None, compare=False, repr=False, kw_only=True)
    probability: float | None = field(default=None, compare=False, repr=False, kw_only=True)
    outline: Mask | None = field(default=None, compare=False, repr=False, kw_only=True)
    """Only on its way from a file or to one. `project.objects.outlines` gives those of a project."""

    def __post_init__(self) -> None:
        try:
            finite = all(map(math.isfinite, (*self.edges, 0 if self.score is None else self.score)))
        except (TypeError, OverflowError):
            finite = False
        if not finite:
            raise ActiveLocError(f"A box's edges and score must be finite numbers: {self}.")
        # Plain Python numbers, whatever numpy type came in: they are stored, hashed and printed.
        for name in ("x_min", "y_min", "x_max", "y_max", "score"):
            if type(value := getattr(self, name)) is not float and value is not None:
                object.__setattr__(self, name, float(value))
        object.__setattr__(self, "unsure", bool(self.unsure))
        if self.x_max <= self.x_min or self.y_max <= self.y_min:
            raise ActiveLocError(f"A box needs x_min < x_max and y_min < y_max, not {self.edges}.")
        if not isinstance(self.label, str) or not self.label.strip():
            raise ActiveLocError(f"A box's label must be a name, not {self.label!r}.")
        if self.track is not None:
            object.__setattr__(self, "track", _track_number(self.track))
        if self.z_min is not None or self.z_max is not None:
            z_min, z_max = _z_extent(self.z_min, self.z_max)
            object.__setattr__(self, "z_min", z_min)
            object.__setattr__(self, "z_max", z_max)

    @property
    def edges(self) -> Edges:
        return self.x_min, self.y_min, self.x_max, self.y_max

    @property
    def z_extent(self) -> tuple[float, float] | None:
        return None if self.z_min is None or self.z_max is None else (self.z_min, self.z_max)

    @property
    def bounds(self) -> Bounds:
        return self.edges + (self.z_extent or ())

    @property
    def width(self) -> float:
        return self.x_max - self.x_min

    @property
    def height(self) -> float:
        return self.y_max - self.y_min

    @property
    def centre(self) -> tuple[float, float]:
        """(x, y)"""
        return (self.x_min + self.x_max) / 2, (self.y_min + self.y_max) / 2

    def contains(self, x: float, y: float) -> bool:
        return self.x_min <= x <= self.x_max and self.y_min <= y <= self.y_max

    def spans(self, plane: int | None) -> bool:
        """Whether it shows in this plane of its stack. None is the projection, which shows every box."""
        if plane is None or self.z_extent is None:
            return True
        return plane in planes_spanned(*self.z_extent)


def planes_spanned(z_min: float, z_max: float) -> range:
    """The planes whose middles lie in this extent, and at least the one that holds its own middle."""
    middle = math.floor((z_min + z_max) / 2)
    return range(min(math.ceil(z_min - 0.5), middle), max(math.ceil(z_max - 0.5), middle + 1))


def _track_number(track: object) -> int:
    # The limits are those of an integer in the project file.
    if not isinstance(track, int | np.integer) or not -(2**63) <= track < 2**63:
        raise ActiveLocError(f"A box's track must be a whole number, not {track!r}.")
    return int(track)


def _z_extent(z_min: float | None, z_max: float | None) -> tuple[float, float]:
    if isinstance(z_min, Real) and isinstance(z_max, Real) and -math.inf < z_min < z_max < math.inf:
        return float(z_min), float(z_max)
    raise ActiveLocError(f"A box's z extent needs z_min < z_max, not {z_min!r} and {z_max!r}.")


@dataclass(frozen=True, slots=True, eq=False)
class Detections:
    """Many boxes as columns, one row for each. A detector gives edges and scores, best first."""

    edges: np.ndarray
    """(n, 4)"""
    scores: np.ndarray
    """(n,) where higher is better. The user's own boxes score 1."""
    probabilities: np.ndarray | None = field(default=None, kw_only=True)
    """(n,) calibrated probabilities of being an object."""
    times: np.ndarray | None = field(default=None, kw_only=True)
    """(n,) places in a sequence, where the rows come from several frames."""
    z_extents: np.ndarray | None = field(default=None, kw_only=True)
    """(n, 2) as (z_min, z_max), where the frame is a z stack."""
    finder_scores: np.ndarray | None = field(default=None, kw_only=True)
    """(n,) the detectors' own, where `scores` are those after the scorer."""
    ids: np.ndarray | None = field(default=None, kw_only=True)
    """(n,) once a project has stored them."""
    features: np.ndarray | None = field(default=None, kw_only=True)
    """(n, feature), where the detector describes its candidates for a scorer."""

    def __post_init__(self) -> None:
        count = len(self.scores)
        if np.shape(self.edges) != (count, 4):
            raise ValueError(f"{count} scores need edges of shape ({count}, 4), not {np.shape(self.edges)}.")
        for name, column in self._columns().items():
            if len(column) != count:
                raise ValueError(f"There are {count} scores but {len(column)} {name}.")

    def __len__(self) -> int:
        return len(self.scores)

    @classmethod
    def none(cls) -> Detections:
        return cls(np.empty((0, 4)), np.empty(0))

    @classmethod
    def of_bounds(cls, bounds: np.ndarray, scores: np.ndarray) -> Detections:
        return cls(bounds[:, :4], scores, z_extents=bounds[:, 4:] if bounds.shape[1] > 4 else None)

    @classmethod
    def certain(cls, bounds: np.ndarray) -> Detections:
        """Boxes that are known to be objects."""
        return replace(cls.of_bounds(bounds, np.ones(len(bounds))), probabilities=np.ones(len(bounds)))

    @property
    def bounds(self) -> np.ndarray:
        """The edges, with the z extents if there are any."""
        return self.edges if self.z_extents is None else np.hstack([self.edges, self.z_extents])

    @classmethod
    def concatenate(cls, parts: Sequence[Detections]) -> Detections:
        """The rows of all parts in order, with the columns that every part has."""
        if not parts:
            return cls.none()
        # An empty part must not cost the others a column.
        parts = [part for part in parts if len(part)] or parts[:1]
        tables = [part._columns() for part in parts]
        shared = [name for name in tables[0] if all(name in table for table in tables)]
        return cls(**{name: np.concatenate([table[name] for table in tables]) for name in shared})

    def take(self, which: np.ndarray | slice) -> Detections:
        return Detections(**{name: column[which] for name, column in self._columns().items()})

    def best_first(self) -> Detections:
        return self.take(np.argsort(-self.scores, kind="stable"))

    def suppressed(self, limit: float) -> Detections:
        """After non-maximum suppression at this intersection over union, best first."""
        return self.take(suppress(self.bounds, self.scores, limit))

    def shifted(self, x: float, y: float) -> Detections:
        return replace(self, edges=self.edges + np.array([x, y, x, y]))

    def boxes(self, label: str, origin: Origin | None = None) -> list[Box]:
        ids, probabilities = (
            [None] * len(self) if c is None else c.tolist() for c in (self.ids, self.probabilities)
        )
        rows = zip(self.bounds.tolist(), self.scores.tolist(), ids, probabilities, strict=True)
        return [
            box_of_bounds(bounds, label, score, id=id, origin=origin, probability=probability)
            for bounds, score, id, probability in rows
        ]

    def _columns(self) -> dict[str, np.ndarray]:
        return {name: column for name in self.__slots__ if (column := getattr(self, name)) is not None}


def log_odds(scores: np.ndarray) -> np.ndarray:
    """Of scores from 0 to 1. They stay finite."""
    scores = np.clip(scores, 1e-6, 1 - 1e-6)
    return np.log(scores / (1 - scores))


def as_edges(rows: ArrayLike) -> np.ndarray:
    return np.asarray(rows, float).reshape(-1, 4)


def edges_of(boxes: Iterable[Box]) -> np.ndarray:
    return as_edges([box.edges for box in boxes])


def as_bounds(rows: Sequence[Sequence[float]]) -> np.ndarray:
    """(n, 6) if any row has a z extent, with NaN for those that have none. Otherwise (n, 4)."""
    if all(len(row) == 4 for row in rows):
        return as_edges(rows)
    return np.array([(*row, math.nan, math.nan)[:6] for row in rows], float)


def bounds_of(boxes: Iterable[Box]) -> np.ndarray:
    return as_bounds([box.bounds for box in boxes])


def stack_bounds(parts: Iterable[np.ndarray]) -> np.ndarray:
    """The rows of all parts, with z extents if any part has them."""
    parts = [np.empty((0, 4)), *parts]
    columns = max(part.shape[1] for part in parts)
    return np.vstack([np.pad(p, [(0, 0), (0, columns - p.shape[1])], constant_values=np.nan) for p in parts])


def box_of_bounds(bounds: Sequence[float], label: str, score: float | None = None, **more: Any) -> Box:
    x_min, y_min, x_max, y_max, *z_extent = bounds
    z_min, z_max = z_extent if z_extent and not math.isnan(z_extent[0]) else (None, None)
    return Box(x_min, y_min, x_max, y_max, label, score, z_min=z_min, z_max=z_max, **more)


def areas(edges: np.ndarray) -> np.ndarray:
    return (edges[:, 2] - edges[:, 0]) * (edges[:, 3] - edges[:, 1])


def centres(edges: np.ndarray) -> np.ndarray:
    """(n, 2) as (x, y)."""
    return (edges[:, :2] + edges[:, 2:4]) / 2


def sizes_of(edges: np.ndarray) -> np.ndarray:
    """(n, 2) as (width, height)."""
    return edges[:, 2:4] - edges[:, :2]


def boxes_around(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def holding(edges: np.ndarray, point: ArrayLike) -> np.ndarray:
    """Which boxes contain the point (x, y)."""
    return np.all((edges[:, :2] <= np.asarray(point)) & (edges[:, 2:4] >= np.asarray(point)), axis=1)


def inside(edges: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Boxes cut to the image, and at least a pixel wide and high."""
    limit = np.array(image.shape[1::-1], float)
    low = edges[:, :2].clip(0, limit - 1)
    return np.hstack([low, edges[:, 2:].clip(low + 1, limit)])


def clipped(edges: np.ndarray, width: float, height: float) -> np.ndarray:
    return edges.clip(0, [width, height, width, height])


def intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(len(a), len(b)) areas in common."""
    width = np.minimum(a[:, None, 2], b[:, 2]) - np.maximum(a[:, None, 0], b[:, 0])
    height = np.minimum(a[:, None, 3], b[:, 3]) - np.maximum(a[:, None, 1], b[:, 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(len(a), len(b)) intersection over union, of bounds.

    For two boxes with z extents it is that of their volumes to the power 2/3. One limit then asks the same
    of each side in a stack as in a plane: 0.5 stands for a share of 0.35 of the volume.
    """
    both = intersection(a, b)
    flat = both / np.maximum(areas(a)[:, None] + areas(b) - both, 1e-12)
    if a.shape[1] == 4 or b.shape[1] == 4:
        return flat
    both = both * shared_depth(a[:, None], b)
    volumes = (areas(a) * depths(a))[:, None] + areas(b) * depths(b)
    solid = (both / np.maximum(volumes - both, 1e-12)) ** (2 / 3)
    return np.where(np.isnan(solid), flat, solid)


def depths(bounds: np.ndarray) -> np.ndarray:
    """The lengths of the z extents, in planes."""
    return bounds[:, 5] - bounds[:, 4]


def shared_depth(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """How many planes two arrays of bounds with z extents have in common, row by row."""
    return np.maximum(np.minimum(a[..., 5], b[..., 5]) - np.maximum(a[..., 4], b[..., 4]), 0)


def overlapping_pairs(
    a: np.ndarray, b: np.ndarray, limit: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows of `a`, rows of `b` and the IoU of every pair above `limit`.

    It works through `a` in strips, so that a huge frame's boxes need no table of all pairs.
    """
    found = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    if not len(a) or not len(b):
        return found[0]
    order = np.argsort(a[:, 1], kind="stable")
    for start in range(0, len(a), 256):
        strip = order[start : start + 256]
        near = np.flatnonzero((b[:, 3] > a[strip, 1].min()) & (b[:, 1] < a[strip, 3].max()))
        overlap = iou(a[strip], b[near])
        rows, columns = np.nonzero(overlap > limit)
        found.append((strip[rows], near[columns], overlap[rows, columns]))
    in_a, in_b, overlaps = map(np.concatenate, zip(*found, strict=True))
    return in_a, in_b, overlaps


def overlaps_any(a: np.ndarray, b: np.ndarray, limit: float = SAME_OBJECT) -> np.ndarray:
    """For each of `a`, whether its IoU with one of `b` is above `limit`."""
    return np.bincount(overlapping_pairs(a, b, limit)[0], minlength=len(a)) > 0


def match(a: np.ndarray, b: np.ndarray, limit: float = SAME_OBJECT) -> np.ndarray:
    """For each of `a`, the row of `b` it is paired with, or -1. Pairs form one to one, best overlap first."""
    in_a, in_b, overlaps = overlapping_pairs(a, b, limit)
    partner = np.full(len(a), -1)
    taken = np.zeros(len(b), bool)
    for pair in np.argsort(-overlaps, kind="stable"):
        if partner[in_a[pair]] < 0 and not taken[in_b[pair]]:
            partner[in_a[pair]] = in_b[pair]
            taken[in_b[pair]] = True
    return partner


def suppress(bounds: np.ndarray, scores: np.ndarray, limit: float) -> np.ndarray:
    """Rows that stay, best first, when each box removes the worse ones it overlaps by more than `limit`."""
    order = np.argsort(-scores, kind="stable")
    better, worse, _ = overlapping_pairs(bounds[order], bounds[order], limit)
    return order[surviving(len(order), better[better < worse], worse[better < worse])]


def surviving(count: int, better: np.ndarray, worse: np.ndarray) -> np.ndarray:
    """Which of `count` ranked boxes stay, when each that stays removes those it clashes with."""
    stays = np.ones(count, bool)
    order = np.argsort(better)
    winners, starts = np.unique(better[order], return_index=True)
    for winner, losers in zip(winners, np.split(worse[order], starts)[1:], strict=True):
        if stays[winner]:
            stays[losers] = False
    return stays
