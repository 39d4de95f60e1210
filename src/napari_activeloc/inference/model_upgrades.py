"""The headers of earlier model files, as today's. Their detectors' arrays go through `upgrade_state`."""

from __future__ import annotations

from typing import Any

from napari_activeloc.detectors.common.stored import State


def upgrade_header(header: dict[str, Any], arrays: State) -> dict[str, Any]:
    if header["format"] == 1:
        header = _from_format_1(header)
    return _from_format_2(header, arrays) if header["format"] == 2 else header


def _from_format_1(header: dict[str, Any]) -> dict[str, Any]:
    """It had one detector for all classes, whose state had no version."""
    classes = []
    for number, entry in enumerate(header["classes"]):
        member = {
            "detector": header["settings"]["detector"],
            "state_version": 1,
            "arrays": f"{number}/",
            "tag": entry["tag"],
            "weight": 1,
            "preparation": {"channels": entry["channels"]},
            "largest": entry["largest"],
            "held_out": entry["trials"],
        }
        classes.append({**entry, "members": [member], "held_out": entry["trials"]})
    return {**header, "format": 2, "classes": classes}


def _from_format_2(header: dict[str, Any], arrays: State) -> dict[str, Any]:
    """Its forests held a regression on texture, which becomes the class's scorer."""
    for entry in header["classes"]:
        for member in entry["members"]:
            name = f"{member['arrays']}reranker.coefficients"
            if member["detector"] == "hough" and name in arrays and arrays[name].any():
                entry["scorer"] = {
                    "recipe": {"channels": member["preparation"]["channels"]},
                    "coefficients": name,
                    "usual": f"{member['arrays']}reranker.usual_reference",
                }
    return {**header, "format": 3}
