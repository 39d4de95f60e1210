"""The file in which models travel: safetensors, which holds numbers and no code."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, Field
from safetensors import SafetensorError

from napari_activeloc.core.costs import Costs
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.detectors import detector_class
from napari_activeloc.images import Layout
from napari_activeloc.inference.calibration import HeldOutScores
from napari_activeloc.inference.model import Ensemble, Model, ModelSet
from napari_activeloc.inference.preparation import Preparation
from napari_activeloc.inference.tiling import Tiling
from napari_activeloc.settings import Score, Settings

MAX_FILE_BYTES = 2**31
_HEADER = "about"
"""The array that holds the header, as JSON."""


class _MemberEntry(BaseModel):
    """One `Model` in the header."""

    detector: str
    state_version: int
    arrays: str
    """How the names of its arrays begin."""
    tag: str
    weight: float = Field(gt=0, le=1)
    preparation: Preparation
    largest: float = Field(ge=0, le=1e7)
    held_out: list[HeldOutScores]


class _ClassEntry(BaseModel):
    """One `Ensemble` in the header."""

    label: str
    members: Annotated[list[_MemberEntry], Field(min_length=1, max_length=2)]
    held_out: list[HeldOutScores]
    own_threshold: Score | None


class _Header(BaseModel):
    """All of a `ModelSet` but the detectors' arrays."""

    format: Literal[2]
    settings: Settings
    costs: Costs
    layout: Layout
    classes: list[_ClassEntry] = Field(min_length=1)
    overlapping_classes: list[tuple[str, str]] = []


def encode_models(models: ModelSet, shareable: bool = True, keep_paths: bool = True) -> bytes:
    """From a shareable file no pixels can be rebuilt. The paths are those among the parameters."""
    arrays: dict[str, np.ndarray] = {}
    classes = []
    for number, (label, ensemble) in enumerate(models.models.items()):
        members = []
        for model, weight in zip(ensemble.members, ensemble.weights, strict=True):
            prefix = f"{number}/{model.detector_name}/"
            state = model.detector.state(shareable)
            arrays |= {prefix + name: np.asarray(array, order="C") for name, array in state.items()}
            members.append(
                _MemberEntry(
                    detector=model.detector_name,
                    state_version=model.detector.state_version,
                    arrays=prefix,
                    tag="" if shareable else model.tag,
                    weight=weight,
                    preparation=model.preparation,
                    largest=model.tiling.largest,
                    held_out=list(model.held_out),
                )
            )
        own_threshold = models.own_thresholds.get(label)
        classes.append(
            _ClassEntry(
                label=label, members=members, held_out=list(ensemble.held_out), own_threshold=own_threshold
            )
        )
    header = _Header(
        format=2,
        settings=_with_every_parameter(models, keep_paths),
        costs=models.costs,
        layout=models.layout,
        classes=classes,
        overlapping_classes=sorted(models.overlapping_classes),
    )
    arrays[_HEADER] = np.frombuffer(header.model_dump_json().encode(), np.uint8)
    return safetensors.numpy.save(arrays)


def decode_models(
    data: bytes, source: str = "The model", detectors: Collection[str] | None = None
) -> ModelSet:
    """With `detectors`, the models of any other are left out, so it need not be installed."""
    digest = hashlib.sha256(data).hexdigest()[:16]
    ensembles = {}
    try:
        arrays = safetensors.numpy.load(data)
        header = _Header.model_validate(_upgrade_header(json.loads(arrays[_HEADER].tobytes())))
        for entry in header.classes:
            wanted = [each for each in entry.members if detectors is None or each.detector in detectors]
            members = tuple(_restore(each, header.settings, arrays, digest) for each in wanted)
            if len(wanted) == len(entry.members):
                weights = tuple(each.weight for each in wanted)
                ensembles[entry.label] = Ensemble(members, weights, tuple(entry.held_out))
            elif members:
                ensembles[entry.label] = Ensemble.of(members[0])
    except (SafetensorError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise ActiveLocError(
            f"{source} is not an ActiveLoc model, or is damaged or too new ({error!s:.200})."
        ) from error
    own = {entry.label: entry.own_threshold for entry in header.classes if entry.own_threshold is not None}
    overlapping = frozenset(header.overlapping_classes)
    return ModelSet(header.settings, header.costs, ensembles, own, header.layout, overlapping)


def read_models(path: Path) -> ModelSet:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ActiveLocError(f"{path} is too large to be an ActiveLoc model.")
        return decode_models(path.read_bytes(), str(path))
    except OSError as error:
        raise ActiveLocError(f"Cannot read {path}: {error.strerror}.") from error


def _with_every_parameter(models: ModelSet, keep_paths: bool) -> Settings:
    """So that a later release's defaults cannot change the model."""
    parameters = {}
    for name in sorted({model.detector_name for each in models.models.values() for model in each.members}):
        settings = models.settings.detector_settings(name)
        parameters[name] = (settings if keep_paths else settings.without_paths()).model_dump(mode="json")
    return models.settings.model_copy(update={"parameters": parameters, "own_thresholds": {}})


def _restore(entry: _MemberEntry, settings: Settings, arrays: Mapping[str, np.ndarray], digest: str) -> Model:
    detector_type = detector_class(entry.detector)
    if reason := detector_type.unavailable():
        raise ActiveLocError(reason)
    prefix = entry.arrays
    state: Mapping[str, np.ndarray] = {
        name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)
    }
    if entry.state_version > detector_type.state_version:
        raise ValueError(f"the state of {entry.detector} has version {entry.state_version}")
    if entry.state_version < detector_type.state_version:
        state = detector_type.upgrade_state(state, entry.state_version)
    detector = detector_type.restore(settings.detector_settings(entry.detector), settings.seed, state)
    tag = entry.tag or f"{digest}/{prefix.removesuffix('/')}"
    return Model(
        tag, entry.detector, detector, entry.preparation, Tiling(entry.largest), tuple(entry.held_out)
    )


def _upgrade_header(header: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had one detector for all classes, whose state had no version."""
    if header["format"] != 1:
        return header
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
