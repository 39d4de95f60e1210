"""The tracks of one sequence, joined into families by their divisions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from napari_activeloc.measure.events import Stay
from napari_activeloc.tracking.filling import is_made_up, unused_numbers
from napari_activeloc.tracking.links import Links
from napari_activeloc.tracking.sightings import NOTHING, SIGHTING
from napari_activeloc.tracking.tracker import Tracker
from napari_activeloc.tracking.view import FrameBox


class Families:
    """Boxes with one number are linked. Then come the divisions that were given, those that the boxes show,
    and the user's corrections."""

    def __init__(
        self, sequence: range, sightings: list[FrameBox], labels: Sequence[str], tracker: Tracker
    ) -> None:
        """`sightings` are in order of time."""
        notes = tracker.notes
        self.sequence = sequence
        self.sightings = sightings
        rows = self._rows = np.zeros(len(sightings), SIGHTING)
        rows["time"] = [sequence.index(frame) for frame, _ in sightings]
        rows["edges"] = [box.edges for _, box in sightings]
        rows["z"] = [box.z_extent or (0, 0) for _, box in sightings]
        kinds = {label: kind for kind, label in enumerate(labels)}
        rows["kind"] = [kinds[box.label] for _, box in sightings]
        rows["track"] = [box.track or 0 for _, box in sightings]
        has_tracks = all(box.track is not None for _, box in sightings)  # stills and slides have none
        self.links = Links.of_groups(rows["track"] if has_tracks else np.arange(len(rows)))
        for daughter, mother in notes.mothers(sequence).items():
            self._link_given(daughter, mother)
        if has_tracks:
            dividing = np.isin(labels, list(notes.dividing_classes()))[rows["kind"]]
            timeline = tracker.view(sequence.start).timeline
            at_rest = rows.copy()
            at_rest["edges"] -= np.tile(timeline.offsets_at(rows["time"])[:, :2], 2)
            self.links.find_divisions(at_rest, dividing, is_made_up(rows, len(sequence)))
        decisions = notes.of_sequence(sequence)
        linked = self.links.correct(rows, decisions.corrections)
        self._is_given = np.isin(np.arange(len(rows)), linked)
        for track, _, last in decisions.hidden:  # the user has said that it was there all along
            self._is_given |= (rows["track"] == track) & (rows["time"] == last + 1)

    def stays(self) -> list[Stay]:
        mothers = set(self.links.previous[self.links.budded].tolist())
        return [
            Stay([self.sightings[row] for row in run], not mothers.isdisjoint(run))
            for kind in np.unique(self._rows["kind"]).tolist()
            for run in self.links.stays(self._rows, kind, self._is_given)
        ]

    def mothers(self) -> dict[int, int]:
        """The mother's track by the daughter's, without daughters that have kept their mother's number."""
        daughters = self.links.daughters()
        tracks = self._rows["track"]
        pairs = zip(tracks[daughters].tolist(), tracks[self.links.previous[daughters]].tolist(), strict=True)
        return {daughter: mother for daughter, mother in pairs if daughter != mother}

    def unbranched_tracks(self) -> tuple[np.ndarray, dict[int, int]]:
        """Each box's track, and the mother of each daughter, where no daughter keeps her mother's number."""
        rows = self._rows
        tracks = rows["track"].copy()
        taken = set(tracks.tolist())
        mothers = {}
        for daughter in self.links.daughters().tolist():
            mother = int(tracks[self.links.previous[daughter]])
            if tracks[daughter] == mother:
                number = next(unused_numbers(int(rows["time"][daughter]), len(self.sequence), taken))
                taken.add(number)
                tracks[(tracks == mother) & (rows["time"] >= rows["time"][daughter])] = number
            mothers[int(tracks[daughter])] = mother
        return tracks, mothers

    def _link_given(self, daughter: int, mother: int) -> None:
        rows = self._rows
        first = np.flatnonzero(rows["track"] == daughter)[:1]
        if len(first) and self.links.previous[first[0]] == NOTHING:
            before = np.flatnonzero((rows["track"] == mother) & (rows["time"] < rows["time"][first[0]]))
            if len(before):
                self.links.bud(before[-1], first[0])
