"""What the axes of a stack mean, as the user says or as guessed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from napari_activeloc.core.errors import ActiveLocError

UNKNOWN = "?"
FEW_CHANNELS = 4
"""An unnamed axis no longer than this may be taken for channels."""
_AXIS_LABELS = {
    "P": ("p", "position", "pos", "scene", "well", "site", "field"),
    "T": ("t", "time", "frame", "frames", "timepoint"),
    "Z": ("z", "depth", "plane", "slice"),
    "C": ("c", "ch", "channel", "channels", "s", "rgb"),
    "Y": ("y", "row", "height"),
    "X": ("x", "col", "column", "width"),
}
_AXIS_OF_LABEL = {label: axis for axis, labels in _AXIS_LABELS.items() for label in labels}

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]

NameRole = Literal["name", "plate", "well", "row", "column", "site", "time", "z", "channel", "ignore"]
NAME_ROLES: dict[NameRole, str] = {
    "name": "the sample's name",
    "plate": "plate",
    "well": "well",
    "row": "row of the well",
    "column": "column of the well",
    "site": "site or position",
    "time": "time",
    "z": "z plane",
    "channel": "channel",
    "ignore": "nothing",
}
"""What a part of a file's name can mean, with the words that a form shows."""


class Layout(BaseModel):
    """How images are cut into frames, and the user's own calibration."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    axes: str | None = None
    """One letter an axis: Position (or well), Time, Z, Channel, Y, X. None: from the file, or guessed."""
    z: Literal["planes", "max", "volume"] = "planes"
    """Whether a frame is one z plane, the maximum projection of a stack, or the whole stack."""
    ordered: bool | None = None
    """None: videos, time axes and files that are named by time are ordered. Other stills are unrelated."""
    pixel_um: Positive | tuple[Positive, Positive] | None = None
    """One size, or (x, y). Overrides the file's."""
    interval_s: Positive | None = None
    """Time from one frame to the next. Overrides the file's."""
    z_step_um: Positive | None = None
    """Distance from one plane to the next. Overrides the file's."""
    names: tuple[NameRole, ...] | None = None
    """What each part of a file's path means, for paths of that many parts. None: guessed."""

    @field_validator("axes")
    @classmethod
    def _check_axes(cls, axes: str | None) -> str | None:
        if axes is not None and not valid_axes(axes.upper()):
            raise ValueError(f"{axes!r} must hold Y and then X, any C, and at most one each of P, T and Z")
        return axes and axes.upper()

    @model_validator(mode="wrap")
    @classmethod
    def _explain(cls, values: Any, build: Callable[[Any], Layout]) -> Layout:
        try:
            return build(values)
        except ValidationError as error:
            raise ActiveLocError(f"The image layout is not valid ({first_problem(error)}).") from error


def first_problem(error: ValidationError) -> str:
    """The field and the message of a validation's first complaint."""
    problem = error.errors()[0]
    return ": ".join([*map(str, problem["loc"][:1]), problem["msg"].removeprefix("Value error, ")])


def valid_axes(axes: str) -> bool:
    """Whether they hold Y and then X, any C, and at most one each of P, T and Z."""
    once = all(axes.count(axis) <= 1 for axis in "PTZ")
    return once and re.fullmatch("[PTZC]*Y[PTZC]*X[PTZC]*", axes) is not None


def image_axes(shape: Sequence[int]) -> str:
    """Y, X and colour for an array that names no axis. As in napari, a short last axis is colour."""
    has_colour = len(shape) > 2 and shape[-1] <= FEW_CHANNELS
    return ("YXC" if has_colour else "YX").rjust(len(shape), UNKNOWN)


def axis_letters(labels: Iterable[object]) -> str:
    """A letter, or `UNKNOWN`, for each axis name that a layer, an xarray or a Zarr array gives."""
    return "".join(_AXIS_OF_LABEL.get(str(label).strip().lower(), UNKNOWN) for label in labels)


def complete_axes(axes: str, shape: Sequence[int]) -> str:
    """Name the unknown axes: time first, then z, and a short one among several is channels."""
    letters = list(axes)
    unknown = [at for at, axis in enumerate(axes) if axis == UNKNOWN]
    not_time = unknown if "T" in axes else unknown[1:]
    if not_time and "C" not in axes:
        shortest = min(reversed(not_time), key=shape.__getitem__)
        if shape[shortest] <= FEW_CHANNELS or len(unknown) > 2:
            letters[shortest] = "C"
            unknown.remove(shortest)
    free = [axis for axis in "TZ" if axis not in axes]
    if len(unknown) > len(free):
        free.insert(0, "P")
    for at, axis in zip(unknown, free, strict=False):
        letters[at] = axis
    if not valid_axes("".join(letters)):
        raise ActiveLocError(
            f"Axes of sizes {describe_shape(shape)} are more than position, time, z, channel, y and x."
        )
    return "".join(letters)


def same_image_axes(axes: str, other: str) -> bool:
    """Whether both have as many axes, with Y and X in the same places."""
    return re.sub("[^YX]", UNKNOWN, axes) == re.sub("[^YX]", UNKNOWN, other)


def describe_shape(shape: Sequence[int]) -> str:
    return " × ".join(map(str, shape))
