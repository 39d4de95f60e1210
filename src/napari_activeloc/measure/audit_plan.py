"""What an audit fixes at its start, and how that is kept in the project file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_activeloc.images import FrameKey
from napari_activeloc.measure.error_prior import ErrorPrior
from napari_activeloc.measure.tally import Unit
from napari_activeloc.store.project_store import ProjectStore

NOTE = "audit"
_STORED_FIELDS = 6
"""Of an `ErrorPrior`. The others serve only without an audit."""


@dataclass(frozen=True)
class AuditPlan:
    """The units that were unchecked, in the order drawn. The arrays are (unit, class) unless they say so."""

    units: list[Unit]
    predicted: np.ndarray
    scales: np.ndarray
    weights: np.ndarray
    """(unit,), by which they were drawn."""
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
            "frame_ids": [store.frame_index.id(unit.frame) for unit in self.units],
            "regions": [unit.region for unit in self.units],
            "scales": self.scales.round(3).tolist(),
            "weights": self.weights.tolist(),
            "unfamiliar": np.flatnonzero(self.is_unfamiliar).tolist(),
            "priors": [prior[:_STORED_FIELDS] for prior in self.priors],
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
            return cls._of_note(note, store) if note["rules"] == _counting_rules(store) else None
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise store.database.damaged(f"its audit cannot be read ({error})") from error

    @classmethod
    def _of_note(cls, note: dict[str, Any], store: ProjectStore) -> AuditPlan:
        """A frame whose picture has changed is left out.

        The audit then lapses, since it does not cover it.
        """
        shape = len(note["drawn"]), len(note["classes"])
        predicted = np.array([counts for *_, counts in note["drawn"]], float).reshape(shape)
        scales = np.array(note["scales"], float).reshape(shape)
        weights = np.array(note["weights"], float).reshape(shape[0])
        is_unfamiliar = np.isin(np.arange(len(predicted)), note["unfamiliar"])
        priors = [ErrorPrior(*map(float, each)) for each in note["priors"]]
        if len(priors) != shape[1] or not ((scales > 0).all() and (weights > 0).all()):
            raise ValueError("its numbers do not fit")
        rows = []
        units = []
        for row, ((*key, _), id, region) in enumerate(
            zip(note["drawn"], note["frame_ids"], note["regions"], strict=True)
        ):
            frame = store.frames.find(FrameKey(*key)) if id is None else store.frame_index.number(id)
            if frame is not None and frame not in store.unreadable:
                rows.append(row)
                units.append(Unit(frame, region and tuple(region)))
        return cls(
            units,
            predicted[rows],
            scales[rows],
            weights[rows],
            is_unfamiliar[rows],
            priors,
            note["object_side"],
            note["has_predictions"],
        )


def _counting_rules(store: ProjectStore) -> list[Any]:
    """All that decides which objects count."""
    return [store.settings.border, store.area_table.ids()]
