"""The axes and calibration that a napari layer states."""

from __future__ import annotations

from typing import Any

from napari_activeloc.images.layout import UNKNOWN, Layout, axis_letters, complete_axes, valid_axes
from napari_activeloc.images.units import in_units


def is_layer(images: object) -> bool:
    return all(hasattr(images, name) for name in ("data", "axis_labels", "scale", "units"))


def layout_of_layer(layer: Any, layout: Layout | None = None) -> Layout:
    """`layout`, with what it leaves open taken from the layer's `axis_labels`, `scale` and `units`.

    A scale counts only with a unit: without one it may be just for display.
    """
    layout = layout or Layout()
    steps = list(zip(layer.scale, layer.units, strict=True))
    lengths_um = [in_units(abs(step), unit, "micrometer") for step, unit in steps]
    times_s = [in_units(abs(step), unit, "second") for step, unit in steps]
    axes = layout.axes or _stated_axes(layer, lengths_um, times_s)
    # Where no axes are stated, the last two are still y and x.
    letters = axes or "YX".rjust(len(steps), UNKNOWN)
    length_um = dict(zip(letters, lengths_um, strict=False))
    x_um = length_um.get("X")
    y_um = length_um.get("Y")
    stated = {
        "axes": axes,
        "pixel_um": (x_um, y_um) if x_um and y_um else None,
        "z_step_um": length_um.get("Z") or None,
        "interval_s": dict(zip(letters, times_s, strict=False)).get("T") or None,
    }
    return Layout.model_validate(stated | layout.model_dump(exclude_none=True))


def _stated_axes(layer: Any, lengths_um: list[float | None], times_s: list[float | None]) -> str | None:
    """From the labels, and else from the units. None if neither says more than a guess would."""
    letters = list(axis_letters(layer.axis_labels))
    if "Y" not in letters and "X" not in letters:
        letters[-2:] = "YX"
    for axis, steps in (("T", times_s), ("Z", lengths_um)):
        unnamed = [at for at, step in enumerate(steps) if step and letters[at] == UNKNOWN]
        if len(unnamed) == 1 and axis not in letters:
            letters[unnamed[0]] = axis
    axes = "".join(letters)
    if axes.lstrip(UNKNOWN) == "YX" or not valid_axes(axes.replace(UNKNOWN, "")):
        return None
    return complete_axes(axes + "C" * bool(getattr(layer, "rgb", False)), layer.data.shape)
