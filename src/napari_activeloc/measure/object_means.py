"""A measurement of objects as one more value of each well: its mean over the well's objects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from napari_activeloc.measure.counting_error import CountingError
from napari_activeloc.measure.intervals import Interval, across
from napari_activeloc.measure.well_results import Evidence, WellResult, per_frame_title
from napari_activeloc.objects.measurements import ON_BORDER, depends_on_size

if TYPE_CHECKING:
    import pandas as pd


class Measurement(NamedTuple):
    """A column of `objects.table(measure=True)`, for one class."""

    label: str
    column: str

    @property
    def title(self) -> str:
        return f"{self.column} of {self.label}"


def with_object_means(
    wells: Sequence[WellResult], table: pd.DataFrame, measurements: Sequence[Measurement]
) -> list[WellResult]:
    """`table` has a label and a well for each object, beside its measurements."""
    results = list(wells)
    for measurement in (each for each in measurements if each.column in table):
        is_used = table["label"] == measurement.label
        if depends_on_size(measurement.column):
            is_used &= ~table[ON_BORDER]
        by_well = table[is_used].groupby("well")[measurement.column]
        values = {well: each.dropna().to_numpy() for well, each in by_well}
        results = [_with_mean(each, measurement, values.get(each.well, np.empty(0))) for each in results]
    return results


def _with_mean(well: WellResult, measurement: Measurement, values: np.ndarray) -> WellResult:
    of_count = well.evidence.get(per_frame_title(measurement.label))
    if of_count is None or not len(values):
        return well
    title = measurement.title
    # A detector that misses the small or the faint shifts the mean, so this too waits for checked frames.
    evidence = Evidence(CountingError(), of_count.is_verified)
    return replace(
        well,
        values=well.values | {title: across(values) if len(values) > 1 else Interval(float(values[0]))},
        evidence=well.evidence | {title: evidence},
        objects=well.objects | {title: values},
    )
