"""Each condition against the control of its own group, within their plates and experiments."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_activeloc.measure.design.design import Design
from napari_activeloc.measure.intervals import Interval
from napari_activeloc.measure.summary import Repeat, mean_of, repeats_of
from napari_activeloc.measure.two_samples import Arm, Method, compare_arms, with_exact_bounds
from napari_activeloc.measure.well_results import WellResult, by_condition

Batches = dict[Hashable, list[WellResult]]


@dataclass(frozen=True)
class Contrast:
    """One value of one condition against the control's. Without a test, `note` says why."""

    condition: str
    control: str
    title: str
    repeats: int
    control_repeats: int
    difference: Interval
    ratio: Interval | None
    """None if the control's mean is 0."""
    p_value: float | None
    adjusted_p_value: float | None
    """Benjamini and Hochberg's, over all conditions that are compared in this value."""
    note: str
    mean: Interval
    control_mean: Interval
    """Both are of the plates and experiments that hold both conditions."""
    method: Method
    awaits_checking: bool = False
    """Whether only frames of its own are missing for a test."""


def compare_conditions(design: Design, wells: Sequence[WellResult], highest_index: float) -> list[Contrast]:
    grouped = by_condition(wells)
    contrasts = []
    for title in dict.fromkeys(title for well in wells for title in well.values):
        having = {
            name: [well for well in members if title in well.values] for name, members in grouped.items()
        }
        controls = [
            well
            for name in having
            for well in having[name]
            if design.conditions[name].treatment == design.control
        ]
        of_title = []
        for condition in design.treated:
            if having.get(condition) and controls:
                own = having.get(design.control_of(condition) or "")
                of_title.append(
                    _contrast(design, title, having[condition], own or controls, bool(own), highest_index)
                )
        contrasts += _adjusted(of_title)
    return contrasts


def by_batch(design: Design, wells: Sequence[WellResult]) -> Batches:
    batches: Batches = defaultdict(list)
    for well in wells:
        batches[design.batch_of(well.well)].append(well)
    return dict(batches)


def _contrast(
    design: Design,
    title: str,
    treated: list[WellResult],
    control: list[WellResult],
    is_own_control: bool,
    highest_index: float,
) -> Contrast:
    ours = by_batch(design, treated)
    theirs = by_batch(design, control)
    common = [batch for batch in ours if batch in theirs] if is_own_control else []
    sides: list[Batches] = [{(): treated}, {(): control}]
    if common:
        sides = [{batch: side[batch] for batch in common} for side in (ours, theirs)]
    treated, control = ([well for members in side.values() for well in members] for side in sides)
    arms = (
        _paired_arms(design, sides, title)
        if design.is_paired and common
        else _nested_arms(design, sides, title)
    )
    test = compare_arms(*arms)
    exposures = [sum(well.evidence[title].exposure or 0 for well in side) for side in (treated, control)]
    if all(exposures):
        test = with_exact_bounds(test, (exposures[0], exposures[1]))
    unverified = [
        side[0].condition
        for side in (treated, control)
        if not all(w.evidence[title].is_verified for w in side)
    ]
    awaits_checking = bool(common and unverified and test.p_value is not None)
    if not common:
        test = test.untested(
            f"its {'plate or experiment' if is_own_control else 'group'} has no control of its own"
        )
    elif awaits_checking:
        test = test.untested(f"no test until frames of {' and of '.join(unverified)} have been checked")
    means = [
        _around(mean, mean_of(design, side, title, highest_index))
        for mean, side in zip(test.means, (treated, control), strict=True)
    ]
    return Contrast(
        treated[0].condition,
        control[0].condition if is_own_control else design.control or "",
        title,
        len(arms[0].values),
        len(arms[1].values),
        test.difference,
        test.ratio,
        test.p_value,
        None,
        test.note,
        means[0],
        means[1],
        test.method,
        awaits_checking,
    )


def _paired_arms(design: Design, sides: Sequence[Batches], title: str) -> list[Arm]:
    """Each repeat has one value on each side: the mean of its plates."""
    arms = []
    for side in sides:
        plates = defaultdict(list)
        for members in side.values():
            for repeat, mean in repeats_of(design, members, title).items():
                plates[repeat].append(mean)
        arms.append(_arm([[Repeat.mean(each)] for each in plates.values()]))
    return arms


def _nested_arms(design: Design, sides: Sequence[Batches], title: str) -> list[Arm]:
    """Where one animal is spread over several plates, it is still one repeat, and the plates are merged."""
    within = [[repeats_of(design, members, title) for members in side.values()] for side in sides]
    if any(sum(map(len, side)) > len(set().union(*side)) for side in within):
        within = [
            [repeats_of(design, [well for members in side.values() for well in members], title)]
            for side in sides
        ]
    return [_arm([list(batch.values()) for batch in side]) for side in within]


def _arm(batches: Sequence[Sequence[Repeat]]) -> Arm:
    repeats = [repeat for batch in batches for repeat in batch]
    numbers = np.repeat(np.arange(len(batches)), [len(batch) for batch in batches])
    return Arm(np.array([each.value for each in repeats]), numbers, [each.error for each in repeats])


def _around(value: float, mean: Interval) -> Interval:
    """The test weighs batches by both sides' sizes, which may move a mean a little."""
    return (
        Interval(value)
        if mean.low is None
        else Interval(value, max(value - mean.below, 0), value + mean.above)
    )


def _adjusted(contrasts: list[Contrast]) -> list[Contrast]:
    from scipy import stats

    adjusted = iter(
        stats.false_discovery_control([each.p_value for each in contrasts if each.p_value is not None])
    )
    return [
        each if each.p_value is None else replace(each, adjusted_p_value=float(next(adjusted)))
        for each in contrasts
    ]
