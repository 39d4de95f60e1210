"""Outlines, measurements and sorting, with real clicks and keys."""

import numpy as np
from qtpy.QtCore import QPoint
from qtpy.QtWidgets import QInputDialog

from napari_activeloc.ui.outline_layer import OUTLINES


def outlined(user):
    user.state.go_to(0)
    user.settle()
    user.press("O")
    user.wait(lambda: len(user.state.outlined) == 4)
    user.settle()
    return user.state.boxes[0]


def area_of(user, box):
    return int(user.project.objects.outlines(0, wait=False)[box.id].pixels.sum())


def test_one_key_shows_outlines_and_the_brush_mends_one(working):
    box = outlined(working)
    before = area_of(working, box)
    working.open_tab(working.panel.measure)
    working.push(working.panel.measure.mend)
    x, y = box.centre
    working.drag(x, y, box.x_max + 4, y)
    working.settle()
    assert working.project.objects.outlines(0, wait=False)[box.id].edges[2] >= box.x_max + 3
    working.controller.editor.undo()
    working.settle()
    assert area_of(working, box) == before
    working.press("O")
    working.settle()
    assert (working.view.overlays.shown(OUTLINES), working.state.outlined) == (None, frozenset())


def test_a_click_on_the_plot_shows_that_object(working):
    page = working.panel.measure
    working.open_tab(page)
    working.wait(lambda: "with a mean of" in page.summary.text())
    working.push(page.chart, at=QPoint(page.chart.width() - 6, 100))
    working.settle()
    largest = page.measuring.objects.iloc[np.nanargmax(page.measuring.values(page.across.value))]
    x_min, _, x_max, _ = working.state.visible
    assert (working.state.frame, x_min <= largest.x_min < x_max) == (largest.frame, True)


def test_splitting_a_class_leads_to_crops_that_a_click_moves(working, monkeypatch):
    monkeypatch.setattr(QInputDialog, "getText", lambda *_: ("round, odd", True))
    working.panel.annotate.classes._split()
    crops = working.controller.crop_review
    working.wait(lambda: crops.cards and crops.list_name == "unsorted")
    working.choose(working.panel.search.label, "odd")
    working.pause(700)
    crops.toggle(1)
    card = crops.cards[1]
    working.take_next_step("Confirm this page")
    working.settle()
    assert [box.label for box in working.project.boxes(card.frame) if box.id == card.box.id] == ["odd"]
