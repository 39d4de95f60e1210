"""A methods paragraph that can be pasted into a paper."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from importlib.metadata import version

from napari_activeloc.measure.comparisons import Comparisons
from napari_activeloc.measure.design.roles import plural
from napari_activeloc.measure.results import Results
from napari_activeloc.measure.validation import Validation
from napari_activeloc.project import Project

_DETECTORS = {
    "hough": "a Hough forest",
    "lsvm": "a deformable part model",
    "everyday": "a DETR that was trained on COCO",
    "mitoses": "a convolutional network that was trained on mitotic figures from MIDOG++",
    "pretrained": "a pretrained convolutional network",
}
_TESTS = {
    "welch": "Welch's t test",
    "paired": "a paired t test",
    "blocks": "least squares with an effect for each plate or experiment",
}


def methods_paragraph(project: Project, results: Results, validations: Mapping[str, Validation]) -> str:
    parts = (
        _detection(results, validations),
        _review(project, results),
        _rules(project),
        _index(project),
        statistics(results),
    )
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
        yield "expected error (Raj's estimator, with the predictions as a control variate)."


def _review(project: Project, results: Results) -> Iterator[str]:
    """What the user did in the frames that were not checked in full."""
    frames = {row.frame for row in results.table if row.status != "checked"}
    drafts = [frame for frame in frames if project.state(frame) == "draft"]
    marked = sum(len(project.boxes(frame)) for frame in drafts)
    rejected = sum(len(project.rejected(frame)) for frame in drafts)
    if marked or rejected:
        yield "In frames that were not checked in full, single objects were reviewed:"
        yield f"{marked:,} marked by eye and {rejected:,} rejected."
    if project.event_pages.is_begun():
        yield "Events were reviewed as filmstrips, the most doubtful first. Where a random sample of the rest"
        yield "followed, the rate was corrected by it and by the objects missed in held-out frames."


def _rules(project: Project) -> Iterator[str]:
    if project.settings.border == "all":
        yield "Objects on the image's border were counted, and those marked as unsure were not."
    else:
        yield "Objects touching the right or bottom border, or marked as unsure, were not counted."
    ignored = Counter(area.ignored for area in project.areas.all())
    if ignored[False]:
        yield f"Only objects centred in the areas to work in ({ignored[False]} drawn) were counted there."
    if ignored[True]:
        yield f"Objects centred in ignored areas ({ignored[True]} drawn) were left out."
    if project.areas.tissue(0) is not None:
        yield "Densities are per mm² of tissue, which was told from the glass by its colour."
    if project.frames.grid_shape.z > 1:
        is_projected = project.frames.layout.z == "max"
        yield (
            "Z stacks were projected by their maximum."
            if is_projected
            else "Each object in a z stack counted once."
        )
    if project.settings.hide_names:
        yield "File and condition names were hidden."


def _index(project: Project) -> Iterator[str]:
    index = project.counts.index
    if index is not None:
        yield f"The index is {' + '.join(index.part)} as a percentage of {' + '.join(index.whole)},"
        yield "with each object counted once."


def statistics(results: Comparisons) -> Iterator[str]:
    design = results.design
    repeats = plural(design.repeat_word)
    if len(design.conditions) > 1:
        yield f"The design: {design.sentence}"
    if any(len(values) > 1 for each in results.conditions for values in each.repeats.values()):
        yield f"Conditions are given as means of their {repeats}, with Student's 95% intervals that include"
        yield "the error of counting."
    tested = [each for each in results.contrasts if each.p_value is not None]
    libraries = f"SciPy {version('scipy')}, statsmodels {version('statsmodels')}"
    if tested:
        tests = " or ".join(dict.fromkeys(_TESTS[each.method] for each in tested))
        yield f"Each was compared with {results.control} of its own group, plate and experiment by {tests},"
        yield f"with {repeats} as the repeats (two-sided; {libraries})."
        yield "The error of counting in each condition was added to the variance, with Satterthwaite's"
        yield "degrees of freedom. Ratios have Fieller's intervals."
    if any(not each.mean.value or not each.control_mean.value for each in tested):
        yield "Where one side counted nothing, the exact test of two Poisson counts held if it was less firm."
    if any(each.adjusted_p_value != each.p_value for each in tested):
        yield "P values were adjusted across conditions by the method of Benjamini and Hochberg."
    if any(each.curve for each in results.curves):
        yield "Dose responses were fitted with a four-parameter logistic curve by least squares, and the"
        yield "half-way dose (EC50) has Student's interval on a logarithmic scale."
    if any(each.events for each in results.conditions):
        yield "The length of events is the restricted mean of their Kaplan-Meier curve in each"
        yield f"{design.sample_word}, in which those that the movie's end cut off are censored."
        yield "Those under way at its start were not timed. A division was counted only if it ended."
