"""The measurements that the window plots, and what the user makes of them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from psygnal import Signal

from napari_activeloc.boxes import Box
from napari_activeloc.objects.measurements import ON_BORDER, depends_on_size
from napari_activeloc.session.controller import ProjectController

if TYPE_CHECKING:
    import pandas as pd


class Measuring:
    """Of the class in hand. Nothing is measured before `refresh`."""

    changed = Signal()

    def __init__(self, controller: ProjectController) -> None:
        self._controller = controller
        self._project = controller.project
        self._state = controller.state
        self._runner = controller.tasks.runner()
        self._table: pd.DataFrame | None = None

    @property
    def objects(self) -> pd.DataFrame | None:
        return None if self._table is None else self._table[self._table["label"] == self._state.label]

    @property
    def columns(self) -> list[str]:
        """Real units come first."""
        names = [] if self._table is None else list(self._table.columns)
        measured = (
            [each for each in names[names.index("condition") + 1 :] if each != ON_BORDER] if names else []
        )
        return sorted(measured, key=lambda each: "_um" not in each)

    def values(self, column: str) -> np.ndarray:
        """NaN for the size of an object that the border cuts."""
        objects = self.objects
        assert objects is not None
        return np.where(objects[ON_BORDER] & depends_on_size(column), np.nan, objects[column])

    def refresh(self) -> None:
        def take(table: pd.DataFrame) -> None:
            self._table = table
            self.changed.emit()

        self._runner.run(
            lambda progress: self._project.objects.table(measure=True, progress=progress), take, "Measuring"
        )

    def look_at(self, row: int) -> None:
        assert self.objects is not None
        found = self.objects.iloc[row]
        box = Box(found["x_min"], found["y_min"], found["x_max"], found["y_max"])
        reach = 3 * max(box.width, box.height)
        self._state.show_outlines(True)
        x, y = box.centre
        self._state.go_to(int(found["frame"]), region=(x - reach, y - reach, x + reach, y + reach))
        self._state.choose_box(self._state.box_at(x, y))

    def is_compared(self, column: str) -> bool:
        return (self._state.label, column) in self._project.counts.measurements

    def compare(self, column: str, is_compared: bool) -> None:
        counts = self._project.counts
        chosen = self._state.label, column
        others = [each for each in counts.measurements if each != chosen]
        self._controller.commands.edit(partial(counts.set_measurements, [*others, *[chosen] * is_compared]))

    def gate(self, rows: Sequence[int], name: str) -> None:
        assert self.objects is not None
        label, ids = self._state.label, self.objects["id"].to_numpy()[rows].tolist()
        self._controller.commands.start(
            "Making the class",
            lambda _: self._project.classes.gate(label, name, ids),
            lambda _: self._controller.messages.info(
                f"{len(ids)} objects are now “{name}”. Ctrl+Z undoes it."
            ),
            writes=True,
        )
