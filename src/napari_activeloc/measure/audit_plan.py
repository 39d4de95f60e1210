"""What an audit fixes at its start, and how that is kept in the project file."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_activeloc.images import FrameKey
from napari_activeloc.measure.estimator import ErrorPrior, error_scale
from napari_activeloc.measure.tally import Unit
from napari_activeloc.store.project_store import ProjectStore

NOTE = "audit"


@dataclass(frozen=True)
class AuditPlan:
    """The units that were unchecked, in the order drawn. The arrays are (unit, class) unless they say so."""

    units: list[Unit]
    predicted: np.ndarray
    scales: np.ndarray
    is_unfamiliar: np.ndarray
    """(unit,)"""
    priors: list[ErrorPrior]
    object_side: float | None
    """By which large frames were cut into regions."""
    has_predictions: bool

    def save(self, store: ProjectStore) -> None:
        drawn = zip(self.units, self.predicted.round(3).tolist(), strict=True)
        note = {
            "classes": list(store.class_names()),
            "drawn": [[*store.frames.key(unit.frame), counts] for unit, counts in drawn],
            "regions": [unit.region for unit in self.units],
            "scales": self.scales.round(3).tolist(),
            "unfamiliar": np.flatnonzero(self.is_unfamiliar).tolist(),
            "priors": self.priors,
            "object_side": self.object_side,
            "has_predictions": self.has_predictions,
            "rules": _counting_rules(store),
        }
        store.annotations.set_note(NOTE, note)

    @classmethod
    def load(cls, store: ProjectStore) -> AuditPlan | None:
        """None if there is none, or if the classes or what counts have changed since."""
        note = store.annotations.note(NOTE)
        if not note:
            return None
        try:
            if note["classes"] != list(store.class_names()):
                return None
            rules = _counting_rules(store)
            return cls._of_note(note, store) if note.get("rules", rules) == rules else None
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise store.database.damaged(f"its audit cannot be read ({error})") from error

    @classmethod
    def _of_note(cls, note: dict[str, Any], store: ProjectStore) -> AuditPlan:
        """Format 1 has only `classes` and `drawn`: whole frames, drawn evenly."""
        shape = len(note["drawn"]), len(note["classes"])
        predicted = np.array([counts for *_, counts in note["drawn"]], float).reshape(shape)
        scales = np.array(note.get("scales", error_scale(predicted, np.ones(shape))), float).reshape(shape)
        is_unfamiliar = np.isin(np.arange(len(predicted)), note.get("unfamiliar", []))
        priors = [ErrorPrior(*map(float, each)) for each in note.get("priors", [()] * shape[1])]
        if len(priors) != shape[1] or not (scales > 0).all():
            raise ValueError("its numbers do not fit")
        regions = note.get("regions", [None] * len(predicted))
        rows = []
        units = []
        for row, ((*key, _), region) in enumerate(zip(note["drawn"], regions, strict=True)):
            frame = store.frames.find(FrameKey(*key))
            if frame is not None and frame not in store.unreadable:
                rows.append(row)
                units.append(Unit(frame, region and tuple(region)))
        return cls(
            units,
            predicted[rows],
            scales[rows],
            is_unfamiliar[rows],
            priors,
            note.get("object_side"),
            note.get("has_predictions", bool(predicted.any())),
        )


def _counting_rules(store: ProjectStore) -> str:
    """Names all that decides which objects count."""
    rules = store.settings.border, store.annotations.note("regions") or [], sorted(store.area_table.ids())
    return hashlib.sha256(repr(rules).encode()).hexdigest()[:12]
