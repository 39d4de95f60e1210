"""Dose-response curves: the four-parameter logistic, fitted to the repeats."""

from __future__ import annotations

import math
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from napari_activeloc.measure.contrasts import by_batch
from napari_activeloc.measure.design.design import Design
from napari_activeloc.measure.design.samples import Condition
from napari_activeloc.measure.intervals import Interval, student_quantile
from napari_activeloc.measure.well_results import WellResult, by_condition

FEWEST_DOSES = 4
"""Above zero. The curve has four parameters."""
_SLOPES = (0.2, 10.0)


class Logistic(NamedTuple):
    """The Hill equation."""

    start: float
    end: float
    """The values without the drug, and at the highest doses."""
    log_half_way: float
    """The natural logarithm of the dose."""
    slope: float

    def at(self, doses: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return self.start + (self.end - self.start) * expit(
                self.slope * (np.log(doses) - self.log_half_way)
            )


@dataclass(frozen=True)
class DoseResponse:
    """One value at the doses of one drug, in one group. Without a half-way dose, `note` says why."""

    name: str
    title: str
    unit: str
    is_relative: bool
    """Whether the responses are percentages of their own plate's or experiment's control."""
    doses: tuple[float, ...]
    responses: tuple[float, ...]
    """One of each for every repeat. The control has the dose 0."""
    curve: Logistic | None
    half_way: Interval | None
    """The EC50."""
    note: str = ""


def dose_responses(design: Design, wells: Sequence[WellResult]) -> list[DoseResponse]:
    series: dict[tuple, list[Condition]] = defaultdict(list)
    for each in design.conditions.values():
        if each.dose is not None and each.dose.amount and each.treatment != design.control:
            series[each.agent, each.group, each.dose.in_base_unit[0]].append(each)
    curves = []
    for title in dict.fromkeys(title for well in wells for title in well.values):
        grouped = by_condition([well for well in wells if title in well.values])
        for conditions in series.values():
            counted = [each for each in conditions if each.name in grouped]
            if len(counted) >= FEWEST_DOSES:
                curves.append(_dose_response(design, counted, grouped, title))
    return curves


def _dose_response(
    design: Design, conditions: Sequence[Condition], grouped: dict[str, list[WellResult]], title: str
) -> DoseResponse:
    middle = conditions[len(conditions) // 2]
    assert middle.dose is not None
    dosed = [
        (each.dose.in_unit_of(middle.dose), well)
        for each in conditions
        if each.dose
        for well in grouped[each.name]
    ]
    batches = by_batch(design, [well for _, well in dosed])
    controls = by_batch(design, grouped.get(design.control_of(middle.name) or "", []))
    dosed += [(0.0, well) for batch in batches for well in controls.get(batch, [])]
    baselines = {
        batch: np.mean([well.values[title].value for well in each]) for batch, each in controls.items()
    }
    is_relative = len(batches) > 1 and all(baselines.get(batch) for batch in batches)
    of_repeats = defaultdict(list)
    for dose, well in dosed:
        factor = 100 / baselines[design.batch_of(well.well)] if is_relative else 1
        of_repeats[dose, design.repeat_of(well.well)].append(factor * well.values[title].value)
    doses = np.array([dose for dose, _ in of_repeats])
    responses = np.array([np.mean(each) for each in of_repeats.values()])
    # Paired controls are 100% by definition, which says nothing about the scatter.
    is_free = (doses > 0) | (not (is_relative and design.is_paired))
    curve, half_way, note = fit_logistic_curve(doses, responses, int(is_free.sum()) + (not is_free.all()))
    if not all(well.evidence[title].is_verified for _, well in dosed):
        half_way, note = None, "no half-way dose until frames of each dose have been checked"
    name = ", ".join(filter(None, [middle.agent, *middle.group])) or "dose"
    points = tuple(doses.tolist()), tuple(responses.tolist())
    return DoseResponse(name, title, middle.dose.unit, is_relative, *points, curve, half_way, note)


def fit_logistic_curve(
    doses: np.ndarray, responses: np.ndarray, observations: int
) -> tuple[Logistic | None, Interval | None, str]:
    """By least squares. The half-way dose has Student's interval in logs, if the curve beats a flat line."""
    from scipy import optimize, stats

    freedom = observations - len(Logistic._fields)
    flat = float(np.sum((responses - responses.mean()) ** 2))
    if freedom < 1 or not flat:
        return None, None, "too few repeats that differ for a curve"
    logs = np.log(np.unique(doses[doses > 0]))
    ends = responses[doses == doses.min()].mean(), responses[doses == doses.max()].mean()
    bounds = [0, 0, logs[0] - 5, _SLOPES[0]], [np.inf, np.inf, logs[-1] + 5, _SLOPES[1]]
    fits = (
        optimize.least_squares(
            lambda each: Logistic(*each).at(doses) - responses,
            [*ends, start, 1],
            bounds=bounds,
            x_scale="jac",
        )
        for start in np.quantile(logs, [0.25, 0.5, 0.75])
    )
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        fit = min(fits, key=lambda each: each.cost)
    curve = Logistic(*fit.x.tolist())
    scatter = max(2 * fit.cost / freedom, 1e-12 * flat)
    if stats.f.sf((flat - 2 * fit.cost) / 3 / scatter, 3, freedom) > 0.05:
        return None, None, "the value does not follow the dose"
    half = student_quantile(freedom) * math.sqrt(scatter * np.linalg.pinv(fit.jac.T @ fit.jac)[2, 2])
    if not logs[0] <= curve.log_half_way <= logs[-1] or half > logs[-1] - logs[0]:
        return curve, None, "these doses do not span the response"
    return curve, Interval(*np.exp(curve.log_half_way + np.array([0, -half, half])).tolist()), ""
