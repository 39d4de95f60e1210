"""The one way to scan, for the window, slides, the search and batch runs. It knows no project file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from napari_activeloc.boxes import Detections, Edges
from napari_activeloc.core.progress import Progress, silent, step_of
from napari_activeloc.core.scan import Scan, ScanUnit
from napari_activeloc.crops.scorer import worth_keeping
from napari_activeloc.inference.class_shares import with_own_shares
from napari_activeloc.inference.model import ModelSet
from napari_activeloc.inference.neighbours import CheckedFrames
from napari_activeloc.inference.predictor import Predictor, require_few
from napari_activeloc.inference.tiling import join_tiles


def units_of(
    predictor: Predictor, models: ModelSet, frame: int, region: Edges | None = None
) -> list[ScanUnit]:
    """All, or those that may find an object in the region. They go row by row, all classes together."""
    units = [
        ScanUnit(frame, label, core)
        for label, ensemble in models.models.items()
        for core in predictor.cores(ensemble.leader, frame, region)
    ]
    return sorted(units, key=lambda unit: (unit.core[1], unit.core[0]))


def scan_unit(
    predictor: Predictor,
    models: ModelSet,
    unit: ScanUnit,
    checked: CheckedFrames | None,
    progress: Progress = silent,
) -> Detections:
    """Its candidates, found and scored. With `checked=None` the neighbouring frames are left out."""
    ensemble = models.models[unit.label]
    found = predictor.find(ensemble, unit.frame, unit.core, checked, progress)
    return predictor.score(ensemble, unit.frame, worth_keeping(found), progress)


def scan_units(
    predictor: Predictor,
    models: ModelSet,
    units: Sequence[ScanUnit],
    checked: Mapping[str, CheckedFrames | None],
    progress: Progress = silent,
) -> dict[str, Scan]:
    """Some units of one frame, joined by class. `checked` is by class too."""
    for label in models.models:
        require_few([unit.core for unit in units if unit.label == label])
    found = (
        (
            unit,
            scan_unit(predictor, models, unit, checked.get(unit.label), step_of(progress, done, len(units))),
        )
        for done, unit in enumerate(units)
    )
    return join_units(models, found)


def join_units(models: ModelSet, found: Iterable[tuple[ScanUnit, Detections]]) -> dict[str, Scan]:
    """By class, from the results of `scan_unit` for one frame."""
    results = list(found)
    scans = {}
    for label, calibration in models.calibrations.items():
        parts = {unit.core: each for unit, each in results if unit.label == label}
        scans[label] = calibration.calibrate(join_tiles(list(parts), list(parts.values())))
    if len(results) > len(scans):
        return scans
    outcomes = {label: each.outcomes for label, each in models.calibrations.items()}
    return with_own_shares(scans, outcomes, models.overlapping_classes)
