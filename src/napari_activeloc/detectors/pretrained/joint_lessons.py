"""The lessons of all classes about one image, as one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_activeloc.detectors.base import Lesson


@dataclass(frozen=True)
class JointLesson(Lesson):
    """It has the boxes of all classes, and is complete if it is for any."""

    parts: tuple[Lesson, ...] = ()


def joined(
    lessons: Sequence[Lesson], earlier: Sequence[Lesson]
) -> tuple[list[JointLesson], list[JointLesson]]:
    """An image is new if it is for any class."""
    by_key = defaultdict(list)
    for lesson in [*lessons, *earlier]:
        by_key[lesson.key].append(lesson)
    joint = [
        JointLesson(
            key,
            parts[0].image,
            np.vstack([part.objects for part in parts]),
            np.vstack([part.unsure for part in parts]),
            np.vstack([part.rejected for part in parts]),
            any(part.complete for part in parts),
            parts=tuple(parts),
        )
        for key, parts in by_key.items()
    ]
    new = len({lesson.key for lesson in lessons})
    return joint[:new], joint[new:]
