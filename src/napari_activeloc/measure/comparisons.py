"""All that follows from the wells' results and the design, for one experiment or for several together."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path

import numpy as np

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.formats import write_table
from napari_activeloc.measure.contrasts import Contrast, compare_conditions
from napari_activeloc.measure.design.design import Design
from napari_activeloc.measure.dose_response import DoseResponse, dose_responses
from napari_activeloc.measure.intervals import Interval
from napari_activeloc.measure.summary import Summary, summarise_conditions
from napari_activeloc.measure.well_results import EventTally, WellResult

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Comparisons:
    """The values of wells and conditions, and how they differ from the control's."""

    design: Design
    wells: list[WellResult]
    conditions: list[Summary]
    contrasts: list[Contrast]
    curves: list[DoseResponse]
    highest_index: float
    """100 where the index is a share."""

    @staticmethod
    def of(
        design: Design, wells: list[WellResult], highest_index: float, pooled_index: Interval | None = None
    ) -> Comparisons:
        return Comparisons(
            design,
            wells,
            summarise_conditions(design, wells, highest_index, pooled_index),
            compare_conditions(design, wells, highest_index),
            dose_responses(design, wells),
            highest_index,
        )

    @staticmethod
    def joined(experiments: Mapping[str, Comparisons], control: str | None = None) -> Comparisons:
        """Several experiments, by name, as repeats of one another."""
        design = Design.joined({name: each.design for name, each in experiments.items()}, control)
        wells = []
        for name, experiment in experiments.items():
            for well in experiment.wells:
                sample = design.samples[f"{name}/{well.well}"]
                evidence = {
                    title: each._replace(error=each.error.apart(name))
                    for title, each in well.evidence.items()
                }
                wells.append(
                    replace(well, well=sample.name, condition=sample.condition.name, evidence=evidence)
                )
        return Comparisons.of(design, wells, max(each.highest_index for each in experiments.values()))

    @property
    def control(self) -> str | None:
        return self.design.control

    @property
    def repeats(self) -> str:
        """What the means and the tests take as independent repeats."""
        return self.design.repeats

    @property
    def titles(self) -> list[str]:
        """Of the values that wells have. The first is the main one: the index, if there is one."""
        ordered = sorted(self.wells, key=lambda well: -len(well.values))
        return list(dict.fromkeys(title for well in ordered for title in well.values))

    def save_tables(self, folder: PathLike) -> list[Path]:
        """By well and condition, the comparisons, the doses, and the repeats in columns for Prism."""
        folder = Path(folder).expanduser()
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ActiveLocError(f"Cannot make the folder {folder}: {error.strerror}.") from error
        writers = {
            "wells.csv": self._write_wells,
            "conditions.csv": self._write_conditions,
            "comparisons.csv": self._write_contrasts,
            "wells-in-columns.csv": self._write_columns,
            **({"doses.csv": self._write_curves} if self.curves else {}),
        }
        for name, write in writers.items():
            write(folder / name)
        return [folder / name for name in writers]

    def _write_wells(self, path: Path) -> None:
        names = ["well", "condition", "checked_frames", "predicted_frames"]
        labels = list(dict.fromkeys(label for well in self.wells for label in well.totals))
        titles = self.titles
        events = self._event_columns
        rows = (
            [
                *attrgetter(*names)(well),
                *_cells(map(well.values.get, titles)),
                *_cells(map(well.totals.get, labels)),
                *(well.events or [None] * len(events)),
            ]
            for well in self.wells
        )
        write_table(path, [*names, *_bounded(titles + [f"{label} total" for label in labels]), *events], rows)

    def _write_conditions(self, path: Path) -> None:
        names = ["condition", "wells", "checked_frames", "predicted_frames"]
        titles = self.titles
        events = self._event_columns
        rows = (
            [
                *attrgetter(*names)(each),
                *_cells(map(each.values.get, titles)),
                *(each.events or [None] * len(events)),
            ]
            for each in self.conditions
        )
        write_table(path, [*names, *_bounded(titles), *events], rows)

    def _write_contrasts(self, path: Path) -> None:
        before = ["title", "condition", "control", "repeats", "control_repeats"]
        after = ["p_value", "adjusted_p_value", "note"]
        rows = (
            [*attrgetter(*before)(each), *_cells([each.ratio, each.difference]), *attrgetter(*after)(each)]
            for each in self.contrasts
        )
        write_table(path, ["value", *before[1:], *_bounded(["ratio", "difference"]), *after], rows)

    def _write_columns(self, path: Path) -> None:
        """Paired repeats stand in one row, as Prism needs them."""
        rows = []
        for title in self.titles:
            columns = [each.repeats.get(title, {}) for each in self.conditions]
            if not self.design.is_paired:
                columns = [dict(enumerate(column.values())) for column in columns]
            for key in dict.fromkeys(key for column in columns for key in column):
                rows.append(
                    [title, *(round(column[key], 4) if key in column else None for column in columns)]
                )
        write_table(path, ["value", *(each.condition for each in self.conditions)], rows)

    def _write_curves(self, path: Path) -> None:
        rows = (
            [
                each.title,
                each.name,
                *(each.half_way or [None] * 3),
                each.unit,
                each.half_way and each.curve and each.curve.slope,
                each.note,
            ]
            for each in self.curves
        )
        write_table(path, ["value", "drug", *_bounded(["half-way dose"]), "unit", "Hill slope", "note"], rows)

    @property
    def _event_columns(self) -> Sequence[str]:
        has_events = any(well.events is not None for well in self.wells)
        return [f"events {name.replace('_', ' ')}" for name in EventTally._fields if has_events]


def _bounded(titles: Iterable[str]) -> list[str]:
    return [f"{title}{ending}" for title in titles for ending in ("", " low", " high")]


def _cells(values: Iterable[Interval | None]) -> list[float | None]:
    """A bound that does not exist, or is infinite, is an empty cell."""
    numbers = [number for value in values for number in value or (None,) * 3]
    return [round(number, 4) if number is not None and np.isfinite(number) else None for number in numbers]
