"""A methods paragraph that can be pasted into a paper."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from importlib.metadata import version

from napari_activeloc.measure.results import Results
from napari_activeloc.measure.validation import Validation
from napari_activeloc.project import Project

_DETECTORS = {
    "hough": "a Hough forest",
    "lsvm": "a deformable part model",
    "pretrained": "a pretrained convolutional network",
}


def methods_paragraph(project: Project, results: Results, validations: Mapping[str, Validation]) -> str:
    parts = (_detection(results, validations), _rules(project), _statistics(project, results))
    return " ".join(sentence for part in parts for sentence in part)


def _detection(results: Results, validations: Mapping[str, Validation]) -> Iterator[str]:
    frames = {row.frame for row in results.table}
    checked = frames - {row.frame for row in results.table if row.status != "checked"}
    software = f"napari-activeloc {version('napari-activeloc')}"
    yield f"Objects ({', '.join(results.totals)}) were counted with {software}."
    yield f"Of {len(frames):,} frames, {len(checked):,} were checked in full by eye."
    if not any(row.status == "predicted" for row in results.table):
        return
    detectors = " combined with ".join(
        _DETECTORS.get(name, f"the detector {name}") for name in results.detectors
    )
    if detectors:
        yield f"Elsewhere, objects were detected by {detectors}."
    for label, each in validations.items():
        if each.precision is not None and each.recall is not None:
            yield f"For {label}, precision was {each.precision:.2f} and recall {each.recall:.2f}"
            yield f"on {each.frames} held-out frame{'s' * (each.frames != 1)}."
    if results.audit is None or not results.audit.audited:
        yield "The 95% intervals of counts rest on the errors in held-out frames, not on a random sample."
    else:
        yield f"The estimates were corrected, and given 95% intervals, by checking {results.audit.audited}"
        yield "frames or regions that were drawn at random within conditions, in proportion to their"
        yield "expected error."


def _rules(project: Project) -> Iterator[str]:
    if project.settings.border == "all":
        yield "Objects on the image's border were counted, and those marked as unsure were not."
    else:
        yield "Objects touching the right or bottom border, or marked as unsure, were not counted."
    if project.counts.regions:
        yield f"Only objects centred in {len(project.counts.regions)} drawn area(s) were counted."
    if project.frames.grid_shape.z > 1:
        is_projected = project.frames.layout.z == "max"
        yield (
            "Z stacks were projected by their maximum."
            if is_projected
            else "Each object in a z stack counted once."
        )
    if project.settings.hide_names:
        yield "File and condition names were hidden."


def _statistics(project: Project, results: Results) -> Iterator[str]:
    index = project.counts.index
    if index is not None:
        yield f"The index is {' + '.join(index.part)} as a percentage of {' + '.join(index.whole)},"
        yield "with each object counted once."
    if any(each.wells > 1 for each in results.conditions):
        yield "Conditions are given as means of their wells, with Student's 95% intervals widened by the"
        yield "counting's own uncertainty."
    if any(each.p_value is not None for each in results.contrasts):
        test = "Welch's t test with wells" if results.repeats == "wells" else "a paired t test with plates"
        yield f"They were compared with {results.control} by {test} as the repeats (two-sided, SciPy"
        yield f"{version('scipy')}), allowing for the detector erring differently between conditions."
        yield "Ratios have Fieller's intervals."
    if any(each.adjusted_p_value != each.p_value for each in results.contrasts):
        yield "P values were adjusted across conditions by the method of Benjamini and Hochberg."
