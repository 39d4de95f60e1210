"""Results as sentences, the same in the window, on the command line and in the report."""

from __future__ import annotations

import math

from napari_activeloc.measure.comparisons import Comparisons
from napari_activeloc.measure.contrasts import Contrast
from napari_activeloc.measure.design.roles import plural
from napari_activeloc.measure.event_rates import is_division
from napari_activeloc.measure.intervals import Interval
from napari_activeloc.measure.results import Results
from napari_activeloc.measure.well_results import INDEX

_MOST_CONTRASTS = 3
"""More conditions than this are left to the table."""
_ONE_SAMPLE = (
    "A test needs several dishes or animals in each condition. If you have them, give each its own folder "
    "inside the condition's folder."
)


def shown(interval: Interval | None, decimals: int | None = None) -> str:
    """To about three figures, and without bounds where it is exact."""
    if interval is None:
        return ""
    if decimals is None:
        size = abs(interval.value) or interval.above
        decimals = min(max(2 - math.floor(math.log10(size)), 0), 5) if 0 < size < math.inf else 0
    return format(interval.value if interval.is_exact else interval, f",.{decimals}f")


def shown_p(p_value: float | None) -> str:
    if p_value is None:
        return ""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def totals(results: Results) -> list[str]:
    """A line for each class, and one for the index."""
    summed = ", summed over frames" * results.has_sequences
    lines = _event_numbers(results)
    lines += [f"{label}{summed}: {shown(total, 0)}" for label, total in results.totals.items()]
    if results.index is not None:
        lines.append(f"{INDEX}: {shown(results.index.scaled(100))}")
    return lines


def basis(results: Results) -> str:
    """What the intervals rest on."""
    if uncounted := len(results.uncounted_frames):
        return f"{uncounted:,} of the frames {'is' if uncounted == 1 else 'are'} not counted yet."
    if all(total.is_exact for total in results.totals.values()):
        return "Every frame was checked, so the counts are exact."
    if any(total.high == math.inf for total in results.totals.values()):
        return "These are the objects that are shown. Check a frame or two to learn how many are missed."
    if results.audit is not None and not results.audit.audited:
        return "Brackets hold 95% intervals. They narrow as you check the frames that are drawn."
    if results.audit is not None:
        return f"Brackets hold 95% intervals, from a random audit with {results.audit.audited} checked."
    return "Brackets hold 95% intervals, from how the detector did on frames that it had not learned from."


def answer(results: Results, most: int = _MOST_CONTRASTS) -> list[str]:
    """The main value against the control or, without one, over all frames."""
    index_name = INDEX
    if results.index_classes is not None:
        index_name = f"The {' + '.join(results.index_classes.part)} index, in percent,"
    if sentences := compared(results, most, index_name):
        return sentences
    frames = len({row.frame for row in results.table})
    counts = " and ".join(f"{shown(total, 0)} for {label}" for label, total in results.totals.items())
    summed = "summed over" if results.has_sequences else "in"
    sentence = f"The count {summed} {frames:,} frame{'s' * (frames != 1)} is {counts}."
    if results.index is not None:
        sentence += f" {index_name} is {shown(results.index.scaled(100))}."
    return [*_event_numbers(results), sentence]


def compared(
    results: Comparisons, most: int = _MOST_CONTRASTS, index_name: str = "The index, in percent,"
) -> list[str]:
    """The main value against the control, and its half-way doses."""
    title = next(iter(results.titles), "")
    contrasts = [each for each in results.contrasts if each.title == title]
    contrasts.sort(key=lambda each: 2 if each.p_value is None else each.p_value)
    subject = index_name if title == INDEX else f"The count of {title}"
    repeats = plural(results.design.repeat_word)
    sentences = [_contrast(each, subject, repeats) for each in contrasts[:most]]
    if len(contrasts) > most:
        sentences.append(
            f"{'This is' if most == 1 else 'These are'} the clearest of {len(contrasts)} comparisons."
        )
    if contrasts and all(each.repeats == each.control_repeats == 1 for each in contrasts):
        sentences.append(_ONE_SAMPLE)
    curves = [each for each in results.curves if each.title == title and each.half_way]
    halves = [
        f"The half-way dose of {each.name} is {shown(each.half_way)} {each.unit}".rstrip() + "."
        for each in curves
    ]
    return halves[:most] + sentences


def cut_off(results: Comparisons) -> str:
    """How many events the movies' ends cut off. Empty if they cut off none."""
    parts = [
        f"{each.events.unfinished} of {sum(each.events)} in {each.condition}"
        for each in results.conditions
        if each.events and each.events.unfinished
    ]
    if not parts:
        return ""
    return f"Events cut off by the movie's end: {', '.join(parts)}. The true mean length may be longer."


def _event_numbers(results: Results) -> list[str]:
    names = {label: "divisions" if is_division(label) else f"{label} events" for label in results.events}
    return [
        f"By the review, there are {shown(results.events[label], 0)} {name}." for label, name in names.items()
    ]


def _contrast(contrast: Contrast, subject: str, repeat_words: str) -> str:
    sentence = f"{subject} is {shown(contrast.mean)} in {contrast.condition}"
    sentence += f", against {shown(contrast.control_mean)} in {contrast.control}"
    repeats = f"{contrast.repeats} and {contrast.control_repeats} {repeat_words}"
    if contrast.p_value is None:
        return f"{sentence} ({repeats}: {contrast.note})."
    if contrast.ratio is None:
        size = f"a difference of {shown(contrast.difference)}"
    else:
        size = f"{shown(contrast.ratio, 2)} times as much"
    adjusted = "" if contrast.adjusted_p_value == contrast.p_value else "adjusted "
    return f"{sentence}: {size}, with {adjusted}{shown_p(contrast.adjusted_p_value)} over {repeats}."
