"""What was understood of the images, in a line for the user."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress

from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.images.base import FramePlace, Frames, GridIndex, MissingChannel, PassedOver
from napari_activeloc.images.look import Look, names_cases
from napari_activeloc.images.source import RGB
from napari_activeloc.images.units import format_length

_NAMED_FILES = 3
_LEFT_OUT = "The detector leaves out frames that lack a channel which teaches it."


def describe(frames: Frames, look: Look = "other") -> str:
    """Such as `2 wells × 2 sites × 10 time points, 2 channels, 0.65 µm`. It reads one frame's header."""
    fields, most_times, planes = frames.grid_shape
    starts = [frames.frame_in_grid(GridIndex(field, 0, 0)) or 0 for field in range(fields)]
    ends = [*starts[1:], len(frames)]
    sizes = _field_counts([frames.place(frame) for frame in starts], most_times, planes, look)
    if most_times > 1:
        sizes.append(_count({frames.grid_index(end - 1).time + 1 for end in ends}, "time point"))
    if planes > 1:
        sizes.append(_count([planes], "plane"))
    parts = [" × ".join(sizes) or "1 image"]
    if frames.channel_names == RGB:
        parts.append("in colour")
    elif len(frames.channel_names) > 1:
        parts.append(_count([len(frames.channel_names)], "channel"))
    with suppress(UnreadableImageError):
        pixel_um = frames.info(0).pixel_um
        if pixel_um:
            parts.append(format_length(pixel_um))
    return ", ".join(parts)


def describe_passed_over(files: Sequence[PassedOver]) -> str:
    """How many files were passed over, why, and the first few of each kind. Empty if none was."""
    names_by_reason = defaultdict(list)
    for name, reason in files:
        names_by_reason[reason].append(name)
    kinds = []
    for reason, names in names_by_reason.items():
        kinds.append(f"{_first_few(names)} ({reason})")
    return f"Passed over {_count([len(files)], 'file')}: {'; '.join(kinds)}." if files else ""


def describe_missing_channels(missing: Sequence[MissingChannel]) -> str:
    """Empty if none is missing."""
    if not missing:
        return ""
    places = _first_few([f"{channel} beside {file}" for channel, file in missing])
    verb = "is" if len(missing) == 1 else "are"
    return f"{_count([len(missing)], 'channel file')} {verb} missing: {places}. {_LEFT_OUT}"


def _first_few(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED_FILES:,} more" if len(names) > _NAMED_FILES else ""
    return ", ".join(names[:_NAMED_FILES]) + more


def _field_counts(places: Sequence[FramePlace], times: int, planes: int, look: Look) -> list[str]:
    """Plates, wells and sites, or else what the fields are. Nothing for one field."""
    if len(places) > 1 and names_cases(places, look):
        return [
            f"{_count([len(places)], 'image')} of {_count([len({each.well for each in places})], 'case')}"
        ]
    if len(places) > 1 and look != "photograph" and all(place.well for place in places):
        sites = Counter((place.plate, place.well) for place in places)
        wells = Counter(plate for plate, _ in sites)
        counts = [_count([len(wells)], "plate")] if len(wells) > 1 else []
        counts.append(_count(wells.values(), "well"))
        if len(places) > len(sites):
            counts.append(_count(sites.values(), "site" if all(place.site for place in places) else "image"))
        return counts
    if len(places) == 1:
        return []
    if all(place.position is not None for place in places):
        noun = "position"
    elif all(place.site for place in places):
        noun = "site"
    elif times > 1:
        noun = "sequence"
    else:
        noun = "stack" if planes > 1 else "image"
    return [_count([len(places)], noun)]


def _count(numbers: Collection[int], noun: str) -> str:
    """`1 well`, `2 wells`, or `5 to 6 planes` where the numbers differ."""
    least = min(numbers)
    most = max(numbers)
    amount = f"{most:,}" if least == most else f"{least:,} to {most:,}"
    return f"{amount} {noun}" if most == 1 else f"{amount} {noun}s"
