"""How often the intervals of counts hold the truth, and what an audit costs.

python benchmarks/intervals.py record FOLDER SEEDS OUT    (runs the forest on each data set in FOLDER)
python benchmarks/intervals.py measure OUT                (this takes seconds, and needs no images)
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import DataSet, row, spread

from napari_activeloc.boxes import Detections, as_edges
from napari_activeloc.core.costs import STUDY
from napari_activeloc.core.progress import silent
from napari_activeloc.core.scan import Outcome
from napari_activeloc.inference.calibration import WEAK, HeldOutScores
from napari_activeloc.inference.threshold import ScoreCalibration
from napari_activeloc.measure import appearance
from napari_activeloc.measure.audit_result import units_needed
from napari_activeloc.measure.estimate import Estimate, HeldOut, before_audit, planned_audit, under_audit
from napari_activeloc.measure.evaluation import Corrections, Truth
from napari_activeloc.measure.intervals import student_quantile
from napari_activeloc.measure.tally import CHECKED, PREDICTED, Tally, Unit
from napari_activeloc.measure.two_samples import Arm, compare_arms
from napari_activeloc.measure.wells import Well
from napari_activeloc.settings import Settings
from napari_activeloc.simulate import correct

STOPS = (4, 16)
MOST_FRAMES = 120
AUDITS = 200
WITHIN = 0.1


def record(data, seed, out):
    """Each frame's truth and description, and at each stop its candidates and the held-out scores."""
    frames = spread(list(data.truth), MOST_FRAMES)
    label = data.labels[0]
    stops = {}
    with data.project(detector="hough", ordered=False, seed=seed) as project:
        # A user begins wherever they happen to be.
        checked = [int(np.random.default_rng(seed).choice(frames))]
        correct(project, checked[0], data.truth[checked[0]])
        while len(checked) < max(STOPS):
            checked.append(project.next_frame([each for each in data.truth if each not in frames]))
            correct(project, checked[-1], data.truth[checked[-1]])
            if len(checked) in STOPS and project.has_model():
                found = [project.detect(project.image(frame), silent) for frame in frames]
                stops[len(checked)] = {
                    "checked": [frames.index(frame) for frame in checked],
                    "held_out": project.judge(label).held_out,
                    "candidates": [[[*box.edges, box.score] for box in boxes] for boxes in found],
                }
        looks = [appearance.describe(np.atleast_3d(project.image(frame))).tolist() for frame in frames]
    truth = [Truth.of(data.truth[frame], label).objects.tolist() for frame in frames]
    (out / f"{data.name}.{seed}.json").write_text(
        json.dumps({"truth": truth, "looks": looks, "stops": stops})
    )


class Recording:
    """One set after some frames were checked, as the estimator sees it."""

    def __init__(self, recorded, stop):
        state = recorded["stops"][str(stop)]
        settings = Settings()
        held_out = [HeldOutScores(*each) for each in state["held_out"]]
        calibration = ScoreCalibration.fit(held_out, settings.threshold, STUDY, settings.fixed_threshold)
        self.true = np.array([len(boxes) for boxes in recorded["truth"]], float)
        self.is_checked = np.isin(np.arange(len(self.true)), state["checked"])
        self.held_out = HeldOut(calibration.outcomes, [0] * len(calibration.outcomes))
        looks = np.array(recorded["looks"])
        self.novelty = appearance.novelty(looks, looks[self.is_checked])
        rows = []
        for candidates, boxes in zip(state["candidates"], recorded["truth"], strict=True):
            table = np.reshape(candidates, (-1, 5))
            scan = calibration.calibrate(Detections(table[:, :4], table[:, 4]))
            doubt = (scan.probabilities * (1 - scan.probabilities))[scan.found.scores >= WEAK]
            shown = scan.found.edges[scan.found.scores >= scan.threshold]
            corrections = Corrections.of(shown, Truth(as_edges(boxes), as_edges([])))
            rows.append((len(shown), doubt.sum(), STUDY.look_s + corrections.seconds(*STUDY[:2])))
        self.predicted, self.doubt, self.seconds = np.array(rows).T
        self.wells = [Well("", "")] * len(self.true)
        self.is_readable = np.ones(len(self.true), bool)

    def spoil(self, rng):
        """One unchecked frame in ten gets half again or more objects, which leave no trace in the others."""
        spoiled = rng.choice(np.flatnonzero(~self.is_checked), len(self.true) // 10, replace=False)
        extra = np.round(rng.uniform(0.5, 2, len(spoiled)) * self.true.mean())
        self.true[spoiled] += extra
        self.seconds[spoiled] += STUDY.draw_s * extra
        return self

    def tally(self, is_checked):
        known = np.where(is_checked, self.true, 0)
        columns = known, np.where(is_checked, known, self.predicted), self.doubt * ~is_checked
        status = np.where(is_checked, CHECKED, PREDICTED)[:, None]
        units = [Unit(frame) for frame in range(len(known))]
        return Tally(units, ["object"], *(each[:, None] for each in columns), status, {})

    def estimate(self, tally, estimators, order=None):
        return Estimate(tally, self.wells, estimators, None, False, self.is_readable, order)

    def first_estimate(self):
        tally = self.tally(self.is_checked)
        strata = np.zeros(len(self.true), int)
        return self.estimate(tally, before_audit(tally, strata, [self.held_out], self.novelty))

    def estimator(self):
        return self.first_estimate().estimators["object"]

    def audit(self, rng, within=WITHIN):
        """The interval when the audit asks for no more, the frames that it took, and its first forecast."""
        plan = planned_audit(self.first_estimate(), None, rng)
        order = np.array([unit.frame for unit in plan.units])
        strata = np.zeros(len(self.true), int)
        is_checked = self.is_checked.copy()
        forecast = None
        done = 0
        while True:
            is_checked[order[:done]] = True
            estimate = self.estimate(*under_audit(self.tally(is_checked), strata, plan, self.is_readable))
            needed = units_needed(estimate, within)
            forecast = forecast or needed
            if not needed:
                break
            done += (needed + 2) // 3  # to save time, the count is looked at more often near the end
        total = estimate.total(["object"], estimate.all_rows)
        return total, order[:done], forecast

    def by_hand_s(self, rng):
        """Drawing every box in random frames, until Student's interval for the total is as narrow."""
        counts = rng.permutation(self.true)
        for done in range(5, len(counts) + 1):
            error = counts[:done].std(ddof=1) * np.sqrt((1 - done / len(counts)) / done)
            if student_quantile(done - 1) * error <= WITHIN * counts[:done].mean() and counts[:done].any():
                break
        return done * STUDY.look_s + STUDY.draw_s * counts[:done].sum()


def before_any_audit(runs):
    row("set", "checked", "runs that cover", "median error", "median half width")
    for name, recordings in runs.items():
        true = sum(map(len, recordings[0]["truth"]))
        for stop in STOPS:
            totals = [
                Recording(each, stop).estimator().total() for each in recordings if str(stop) in each["stops"]
            ]
            covering = sum(total.low <= true <= total.high for total in totals)
            error = np.median([total.value / true - 1 for total in totals])
            half_width = np.median([total.above / total.value for total in totals])
            row(name, stop, f"{covering} of {len(totals)}", f"{error:+.1%}", f"{half_width:.1%}")


class RareClass(Recording):
    """300 frames with 0.15 objects each. The detector finds 85% of them, and some look-alikes."""

    def __init__(self, look_alikes, rng):
        self.true = np.r_[[2] * 4, rng.poisson(0.15, 300)].astype(float)
        self.is_checked = np.arange(len(self.true)) < 4
        self.predicted = rng.binomial(self.true.astype(int), 0.85) + rng.poisson(look_alikes, len(self.true))
        self.doubt = 0.05 * self.predicted
        self.held_out = HeldOut([Outcome(2, 0, 0)] * 3, [0] * 3)
        self.novelty = np.zeros(len(self.true))
        self.wells = [Well("", "")] * len(self.true)
        self.is_readable = np.ones(len(self.true), bool)


def rare_audits():
    row("look-alikes a frame", "within", "bias", "cover", "frames")
    rng = np.random.default_rng(0)
    for look_alikes in (0.03, 0.4):
        recording = RareClass(look_alikes, rng)
        true = recording.true.sum()
        for within in (0.1, 0.2, 0.3):
            totals, audited, _ = zip(*(recording.audit(rng, within) for _ in range(AUDITS)), strict=True)
            bias = np.mean([total.value for total in totals]) / true - 1
            cover = np.mean([total.low - 1e-6 <= true <= total.high + 1e-6 for total in totals])
            row(
                look_alikes,
                f"{within:.0%}",
                f"{bias:+.1%}",
                f"{cover:.1%}",
                round(np.median(list(map(len, audited)))),
            )


def audits(recordings):
    row("set", "checked", "cover", "frames", "first forecast", "time, against by hand")
    rng = np.random.default_rng(0)
    cases = {
        (name, stop): Recording(each, stop) for name, each in recordings.items() for stop in each["stops"]
    }
    for name in {"blood", "nuclei"}.intersection(recordings):
        cases[f"{name}, spoiled", "16"] = Recording(recordings[name], 16).spoil(rng)
    for (name, stop), recording in cases.items():
        totals, audited, forecasts = zip(*(recording.audit(rng) for _ in range(AUDITS)), strict=True)
        true = recording.true.sum()
        cover = np.mean([total.low - 1e-6 <= true <= total.high + 1e-6 for total in totals])
        seconds = np.mean([recording.seconds[rows].sum() for rows in audited])
        by_hand = np.mean([recording.by_hand_s(rng) for _ in range(AUDITS)])
        lengths = round(np.median([len(rows) for rows in audited])), round(np.median(forecasts))
        row(name, stop, f"{cover:.1%}", *lengths, seconds / by_hand)


def plates(runs=2000):
    """Wells differ by 25% around their condition's index, and each holds about 400 cells."""
    row("wells", "control's index", "no difference is called significant", "a fivefold rise is covered")
    rng = np.random.default_rng(0)

    def indices(mean, wells):
        cells = rng.poisson(400, wells)
        return Arm.exact(rng.binomial(cells, rng.gamma(16, mean / 16, wells)) / cells)

    for wells, mean in [(3, 0.03), (6, 0.03), (12, 0.03), (6, 0.005)]:
        alike = [compare_arms(indices(mean, wells), indices(mean, wells)) for _ in range(runs)]
        risen = [compare_arms(indices(5 * mean, wells), indices(mean, wells)) for _ in range(runs)]
        significant = np.mean([each.p_value is not None and each.p_value < 0.05 for each in alike])
        covered = np.mean([bool(each.ratio) and each.ratio.low <= 5 <= each.ratio.high for each in risen])
        row(wells, f"{mean:.1%}", f"{significant:.1%}", f"{covered:.1%}")


if __name__ == "__main__":
    out = Path(sys.argv[-1])
    if sys.argv[1] == "record":
        out.mkdir(exist_ok=True)
        for about in sorted(Path(sys.argv[2]).glob("*/dataset.json")):
            for seed in range(int(sys.argv[3])):
                record(DataSet(about.parent), seed, out)
    else:
        runs = defaultdict(list)
        for path in sorted(out.glob("*.json")):
            runs[path.name.split(".")[0]].append(json.loads(path.read_text()))
        before_any_audit(runs)
        audits({name: recordings[0] for name, recordings in runs.items()})
        rare_audits()
        plates()
