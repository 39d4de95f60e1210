"""What the dock's one main button does, and the pages that it can lead to."""

from collections.abc import Callable
from typing import Literal, NamedTuple

PageName = Literal["images", "settings", "frames", "crops", "counts", "measure", "tracks", "events", "export"]


class NextStep(NamedTuple):
    """The main button at one moment."""

    title: str
    take: Callable[[], object]
