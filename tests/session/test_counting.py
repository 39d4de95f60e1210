"""Finishing by an audit, without a viewer."""

import numpy as np
from scenes import saved, scene, scenes

from napari_activeloc import Project
from napari_activeloc.session.counting import Counting


def test_an_audit_stops_by_itself_when_the_counts_are_exact_enough(host, tmp_path):
    images, truth = scenes(12)
    project = Project.create(tmp_path / "p", saved(tmp_path / "many", images), detector="hough")
    project.commit(0, truth[0])
    host.open(project)
    counting = Counting(host.controller)
    counting.set_within(0.3)
    counting.toggle_audit()
    host.settle()
    assert "About 5 more" in counting.audit_status
    for _ in range(5):
        assert (host.frames.is_auditing, host.state.frame) == (True, host.project.audit.next_frame())
        host.press("Enter")
        host.settle()
    assert (host.frames.is_auditing, counting.audit_status) == (False, "Done: the result is within ±30%.")
    assert counting.headline.startswith(f"object: {host.project.counts.total():.0f}")


def test_an_audit_of_a_large_frame_leads_from_region_to_region(host, tmp_path):
    folder = saved(tmp_path / "large", [np.zeros((3000, 3000), np.uint8)])
    host.open(Project.create(tmp_path / "p", folder, detector="hough"))
    Counting(host.controller).toggle_audit()
    host.settle()
    for done in (1, 2):
        host.press("Enter")
        host.settle()
        assert host.project.audit.result().audited >= done
    assert host.project.state(0) != "checked"


def test_where_objects_are_rare_an_audit_asks_their_candidates_as_crops_first(host, tmp_path):
    images, truth = zip(*(scene(seed, count=1, shape=(256, 256)) for seed in range(9)), strict=True)
    project = Project.create(tmp_path / "p", saved(tmp_path / "rare", images), detector="hough")
    for frame in range(4):
        project.commit(frame, truth[frame])
    project.predict()
    host.open(project)
    counting = Counting(host.controller)
    counting.toggle_audit()
    host.settle()
    crops = host.controller.crop_review
    assert (host.controller.review, host.project.audit.result()) == (crops, None)
    assert {card.frame for card in crops.cards} == set(range(4, 9))
    counting.toggle_audit()
    host.settle()
    assert host.frames.is_auditing
