"""The file in which models travel: safetensors, which holds numbers and no code."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, Field, FiniteFloat
from safetensors import SafetensorError

from napari_activeloc.core.costs import Costs
from napari_activeloc.core.errors import ActiveLocError, DetectorUnavailableError
from napari_activeloc.crops.embedder import Recipe
from napari_activeloc.crops.figure_scorer import FigureScorer
from napari_activeloc.crops.scorer import Scorer
from napari_activeloc.detectors import Detector, detector_class
from napari_activeloc.detectors.base import ManyClassDetector
from napari_activeloc.detectors.common.stored import State, read_array
from napari_activeloc.detectors.starters.mitoses import FEATURES
from napari_activeloc.images import Layout
from napari_activeloc.inference.calibration import HeldOutScores
from napari_activeloc.inference.model import Ensemble, Model, ModelSet
from napari_activeloc.inference.model_upgrades import upgrade_header
from napari_activeloc.inference.preparation import Preparation
from napari_activeloc.inference.tiling import Tiling
from napari_activeloc.settings import Score, Settings

logger = logging.getLogger(__name__)

MAX_FILE_BYTES = 2**31
_HEADER = "about"
"""The array that holds the header, as JSON."""


class _MemberEntry(BaseModel):
    """One `Model` in the header."""

    detector: str
    state_version: int
    arrays: str
    """How the names of its arrays begin. Classes that share a model share its arrays."""
    kind: int = 0
    tag: str
    weight: float = Field(ge=0, le=1)
    """It is 0 for `Ensemble.reserve`."""
    preparation: Preparation
    largest: float = Field(ge=0, le=1e7)
    held_out: list[HeldOutScores]


class _ScorerEntry(BaseModel):
    """One `Scorer` in the header."""

    recipe: Recipe
    coefficients: str
    usual: str
    """The names of two arrays. The second lacks its last entry, which follows."""
    usual_log_odds: FiniteFloat | None = None


class _ClassEntry(BaseModel):
    """One `Ensemble` in the header."""

    label: str
    members: Annotated[list[_MemberEntry], Field(min_length=1, max_length=3)]
    held_out: list[HeldOutScores]
    own_threshold: Score | None
    scorer: _ScorerEntry | None = None
    figure_scorer: (
        Annotated[list[FiniteFloat], Field(min_length=FEATURES + 1, max_length=FEATURES + 1)] | None
    ) = None


class _Header(BaseModel):
    """All of a `ModelSet` but the detectors' arrays."""

    format: Literal[3]
    settings: Settings
    costs: Costs
    layout: Layout
    classes: list[_ClassEntry] = Field(min_length=1)
    overlapping_classes: list[tuple[str, str]] = []


@cache
def say_forest_goes_on(problem: str) -> None:
    """Once for each problem."""
    logger.warning("The forest goes on alone. %s", problem)


def encode_models(
    models: ModelSet, shareable: bool = True, keep_paths: bool = True, keep_tags: bool = False
) -> bytes:
    """From a shareable file no pixels can be rebuilt. The paths are those among the parameters."""
    arrays: dict[str, np.ndarray] = {}
    classes = []
    shared: dict[str, ManyClassDetector] = {}
    for number, (label, ensemble) in enumerate(models.models.items()):
        members = []
        reserve = [(ensemble.reserve, 0.0)] if ensemble.reserve else []
        for model, weight in [*zip(ensemble.members, ensemble.weights, strict=True), *reserve]:
            detector = model.detector
            prefix = next((name for name, each in shared.items() if each.shares_model_with(detector)), None)
            if prefix is None:
                prefix = f"{number}/{model.detector_name}/"
                arrays |= {
                    prefix + name: np.asarray(array, order="C")
                    for name, array in detector.state(shareable).items()
                }
            if isinstance(detector, ManyClassDetector):
                shared[prefix] = detector
            members.append(
                _MemberEntry(
                    detector=model.detector_name,
                    state_version=model.detector.state_version,
                    arrays=prefix,
                    kind=detector.kind if isinstance(detector, ManyClassDetector) else 0,
                    tag="" if shareable and not keep_tags else model.tag,
                    weight=weight,
                    preparation=model.preparation,
                    largest=model.tiling.largest,
                    held_out=list(model.held_out),
                )
            )
        classes.append(
            _ClassEntry(
                label=label,
                members=members,
                held_out=list(ensemble.held_out),
                figure_scorer=ensemble.figure_scorer.coefficients.tolist()
                if ensemble.figure_scorer
                else None,
                own_threshold=models.own_thresholds.get(label),
                scorer=_store_scorer(ensemble.scorer, f"{number}/scorer/", arrays)
                if ensemble.scorer
                else None,
            )
        )
    header = _Header(
        format=3,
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
    """With `detectors`, the models of any other are left out.

    A network that cannot run here is left out too.
    """
    digest = hashlib.sha256(data).hexdigest()[:16]
    ensembles = {}
    restored: dict[str, Detector] = {}
    try:
        arrays = safetensors.numpy.load(data)
        header = _Header.model_validate(upgrade_header(json.loads(arrays[_HEADER].tobytes()), arrays))
        for entry in header.classes:
            restore = partial(
                _restore, settings=header.settings, arrays=arrays, digest=digest, restored=restored
            )
            if ensemble := _restore_class(entry, restore, arrays, detectors):
                ensembles[entry.label] = ensemble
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
    stored = (model for each in models.models.values() for model in (*each.members, each.reserve) if model)
    for name in sorted({model.detector_name for model in stored}):
        settings = models.settings.detector_settings(name)
        parameters[name] = (settings if keep_paths else settings.without_paths()).model_dump(mode="json")
    return models.settings.model_copy(update={"parameters": parameters, "own_thresholds": {}})


def _store_scorer(scorer: Scorer, prefix: str, arrays: dict[str, np.ndarray]) -> _ScorerEntry:
    entry = _ScorerEntry(
        recipe=scorer.recipe,
        coefficients=f"{prefix}coefficients",
        usual=f"{prefix}usual",
        usual_log_odds=None if np.isnan(scorer.usual[-1]) else scorer.usual[-1],
    )
    arrays[entry.coefficients] = scorer.coefficients
    arrays[entry.usual] = scorer.usual[:-1].astype(np.float32)
    return entry


def _restore_class(
    entry: _ClassEntry,
    restore: Callable[[_MemberEntry], Model],
    arrays: State,
    detectors: Collection[str] | None,
) -> Ensemble | None:
    restored: list[tuple[Model, float]] = []
    problem = None
    for member in (each for each in entry.members if detectors is None or each.detector in detectors):
        try:
            restored.append((restore(member), member.weight))
        except DetectorUnavailableError as error:
            problem = error
    if not restored:
        if problem is not None:
            raise problem
        return None
    if problem is not None:
        say_forest_goes_on(str(problem))
    scorer = _restore_scorer(entry.scorer, arrays) if entry.scorer else None
    members = [(model, weight) for model, weight in restored if weight]
    is_whole = len(members) == sum(bool(each.weight) for each in entry.members)
    if not (members and is_whole):
        return Ensemble.of(restored[-1][0])
    reserve = next((model for model, weight in restored if not weight), None)
    models, weights = zip(*members, strict=True)
    figure_scorer = FigureScorer(np.array(entry.figure_scorer)) if entry.figure_scorer else None
    return Ensemble(models, weights, tuple(entry.held_out), scorer, reserve, figure_scorer)


def _restore_scorer(entry: _ScorerEntry, arrays: State) -> Scorer:
    length = entry.recipe.length
    usual = read_array(arrays, entry.usual, np.float32, (length,))
    usual_log_odds = np.nan if entry.usual_log_odds is None else entry.usual_log_odds
    coefficients = read_array(arrays, entry.coefficients, np.float64, (length + 1,))
    return Scorer(entry.recipe, coefficients, np.r_[usual, usual_log_odds].astype(float))


def _restore(
    entry: _MemberEntry, settings: Settings, arrays: State, digest: str, restored: dict[str, Detector]
) -> Model:
    """`restored` keeps the detectors by their arrays, for the classes that share them."""
    if entry.arrays not in restored:
        restored[entry.arrays] = _restore_detector(entry, settings, arrays)
    tag = entry.tag or f"{digest}/{entry.arrays.removesuffix('/')}"
    model = Model(
        tag,
        entry.detector,
        restored[entry.arrays],
        entry.preparation,
        Tiling(entry.largest),
        tuple(entry.held_out),
    )
    of_class = model.for_kind(entry.kind) if entry.kind else model
    if of_class is None:
        raise ValueError(f"{entry.detector} has no class {entry.kind}")
    return of_class


def _restore_detector(entry: _MemberEntry, settings: Settings, arrays: State) -> Detector:
    detector_type = detector_class(entry.detector)
    if reason := detector_type.unavailable():
        raise DetectorUnavailableError(reason)
    prefix = entry.arrays
    state: Mapping[str, np.ndarray] = {
        name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)
    }
    if entry.state_version > detector_type.state_version:
        raise ValueError(f"the state of {entry.detector} has version {entry.state_version}")
    if entry.state_version < detector_type.state_version:
        state = detector_type.upgrade_state(state, entry.state_version)
    return detector_type.restore(settings.detector_settings(entry.detector), settings.seed, state)
