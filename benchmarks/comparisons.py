"""How often no difference is called significant, where a drug misleads the detector and plates differ.

    python benchmarks/comparisons.py [RUNS]

The forest learns from five untreated fields, and then counts a pool of generated fields for each drug and
density. Each run lays out new plates from those pools, and audits them until no more frames are asked for.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import row
from scipy.ndimage import gaussian_filter

from napari_activeloc import Box, Layout, Project
from napari_activeloc.measure.audit_result import units_needed
from napari_activeloc.measure.contrasts import compare_conditions
from napari_activeloc.measure.design.design import Design
from napari_activeloc.measure.design.samples import Condition, Sample
from napari_activeloc.measure.estimate import Estimate, HeldOut, before_audit, planned_audit, under_audit
from napari_activeloc.measure.tally import CHECKED, PREDICTED, Tally, Unit
from napari_activeloc.measure.well_results import summarise_wells
from napari_activeloc.measure.wells import Well

DRUGS = {"control": (7, 1000), "smaller": (2.5, 500), "dimmer": (7, 120), "inert": (7, 1000)}
"""The radius and brightness of three cells in ten."""
DENSITIES = (12, 22)
POOL = 150
WELLS = 4
SITES = 5
TAUGHT = 5


def field(rng, density, drug):
    image = np.zeros((144, 144))
    ys, xs = np.mgrid[:144, :144] + 0.5
    boxes = []
    for place in rng.permutation(36)[: rng.poisson(density)]:
        x, y = np.array(divmod(place, 6)) * 24 + rng.uniform(10, 14, 2)
        radius, level = DRUGS[drug if rng.random() < 0.3 else "control"]
        image += level * (np.hypot(xs - x, ys - y) < radius)
        boxes.append(Box(x - radius, y - radius, x + radius, y + radius))
    return (gaussian_filter(image, 0.8) + rng.normal(200, 8, image.shape)).astype(np.uint16), boxes


def counted_pools(rng):
    """By density and drug, each field's true count, shown count and doubt. And the held-out outcomes."""
    kinds = [(density, drug) for density in DENSITIES for drug in DRUGS]
    fields = [field(rng, DENSITIES[1], "control") for _ in range(TAUGHT)]
    fields += [field(rng, *kind) for kind in kinds for _ in range(POOL)]
    images = np.stack([image for image, _ in fields])
    with tempfile.TemporaryDirectory() as folder:
        layout = Layout(axes="TYX", ordered=False)
        with Project.create(Path(folder, "p"), images, layout=layout, detector="hough") as project:
            for frame in range(TAUGHT):
                project.commit(frame, fields[frame][1])
                project.learn()
            project.predict()
            tally = project.counts.estimate_for_audit(lambda _: None).tally
            outcomes = project.judge().outcomes
    table = np.column_stack([[len(boxes) for _, boxes in fields], tally.shown, tally.doubt])[TAUGHT:]
    return dict(zip(kinds, np.split(table, len(kinds)), strict=True)), outcomes


def run(rng, pools, outcomes, layout):
    """`layout` gives each plate's density and drugs. Returns the contrasts, and the frames audited."""
    samples = {}
    rows = []
    for plate, (density, drugs) in enumerate(layout):
        for drug in drugs:
            for name in (f"{plate} {drug} {well}" for well in range(WELLS)):
                samples[name] = Sample(name, Condition.of(drug), {"plate": str(plate)})
                rows += [(Well(name, drug), each) for each in rng.choice(pools[density, drug], SITES)]
    design = Design(samples, "well", {"plate": "batch"})
    wells = [well for well, _ in rows]
    true, shown, doubt = np.array([each for _, each in rows]).T[..., None]
    strata = np.array([design.strata[well.name] for well in wells])
    units = [Unit(frame) for frame in range(len(wells))]
    is_readable = np.ones(len(wells), bool)
    is_checked = np.zeros_like(true, bool)

    def tally():
        status = np.where(is_checked, CHECKED, PREDICTED)
        return Tally(units, ["cell"], true * is_checked, np.where(is_checked, true, shown), doubt, status, {})

    def estimate(tally, estimators, order=None):
        return Estimate(tally, wells, estimators, None, False, is_readable, order, design.compared_strata)

    held_out = [HeldOut(outcomes, [0] * len(outcomes))]
    plan = planned_audit(
        estimate(tally(), before_audit(tally(), strata, held_out, np.zeros(len(wells)))), None, rng
    )
    while needed := units_needed(now := estimate(*under_audit(tally(), strata, plan, is_readable)), 0.1):
        is_checked[now.order[: now.audited + (needed + 1) // 2]] = True
    return compare_conditions(design, summarise_wells(now), np.inf), now.audited


def main(runs):
    rng = np.random.default_rng(0)
    pools, outcomes = counted_pools(rng)
    for (_, drug), pool in list(pools.items())[len(DRUGS) :]:
        print(f"{drug}: the forest shows {pool[:, 1].sum() / pool[:, 0].sum():.0%} of the cells")
    for kind, pool in pools.items():  # so that the pools' own chance differences are no true ones
        pool[:, :2] *= kind[0] / pool[:, 0].mean()
    layouts = {
        "one plate": [(22, list(DRUGS))],
        "two plates alike": [(density, list(DRUGS)) for density in DENSITIES],
        "a drug on each plate": [(12, ["control", "smaller"]), (22, ["control", "dimmer"])],
    }
    row("layout", "drug", "called significant", "frames audited")
    for name, layout in layouts.items():
        results, audited = zip(*(run(rng, pools, outcomes, layout) for _ in range(runs)), strict=True)
        for contrasts in zip(*results, strict=True):
            share = np.mean([each.p_value < 0.05 for each in contrasts])
            row(name, contrasts[0].condition, f"{share:.1%}", round(np.median(audited)))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
