"""The page of crops from the whole collection."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF

from napari_activeloc.session.crop_lists import TITLES
from napari_activeloc.session.wording import counted, describe_search
from napari_activeloc.ui.conventions import RIGHT
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.charts import _Chart
from napari_activeloc.ui.widgets.gallery import Gallery, GalleryItem
from napari_activeloc.ui.widgets.outdated import OutdatedNotice
from napari_activeloc.ui.widgets.page import ProjectPage
from napari_activeloc.ui.widgets.parts import Choice, button, checkbox, holder, paragraph, row

# In pixels
_SMALLEST_CELL = 112
_LARGEST_SINGLE = 300
_STRIP_CELL = 72
_CONTROLS_HEIGHT = 100
"""Left for the rows of buttons, so that they are in view together with all the crops."""
_MOST_ROWS = 4


class SearchPage(ProjectPage):
    """The page of the crop review. A wider or taller dock shows more crops."""

    step = "Teach"
    name = "crops"
    title = "Crops"

    def __init__(self, view: ProjectView) -> None:
        super().__init__(view)
        review = self._crops = view.controller.crop_review
        self.review = review
        self.list_name = Choice(TITLES, review.choose_list)
        self.label = Choice({}, self._state.choose_class)
        self.one_at_a_time = checkbox("One at a time", review.set_one_at_a_time, "Each key answers at once.")
        self.gallery = Gallery()
        self.gallery.setToolTip(
            "Click to tick. Right-click to see a crop in its image. Y, N and M mark crops in turn."
        )
        self.gallery.left_clicked.connect(review.toggle)
        self.gallery.right_clicked.connect(review.look_at)
        self.gallery.drawn_whole.connect(review.note_shown)
        self.strip = Gallery()
        self.strip.arrange(5, 1, _STRIP_CELL)
        self.confirm = button("Confirm this page (Enter)", review.confirm)
        self._answers = holder(
            row(
                button("No (N)", partial(review.answer, "no")),
                button("Maybe (M)", partial(review.answer, "maybe"), "It teaches nothing."),
            )
        )
        self.finish = button("", review.finish_image, "The image in view has no further object.")
        self.nothing = button(
            "None in image (0)", review.nothing_in_image, "Check the image in view as empty."
        )
        self.skip = button("Skip", review.skip, "Turn the page, and store nothing.")
        self.outdated = OutdatedNotice(view.controller)
        self.summary = paragraph()
        self.curve = FindsChart()
        self.lay_out(
            row(self.list_name, self.label, self.one_at_a_time),
            self.gallery,
            self.strip,
            self.confirm,
            self._answers,
            row(self.finish, self.nothing, self.skip),
            self.summary,
            self.curve,
            self.outdated,
        )
        for signal in (review.changed, review.search_changed):
            signal.connect(self._show_page)
        view.controller.results_changed.connect(self.refresh_soon)
        self._show_page()

    def refresh(self) -> None:
        if self._crops.list_name == "boxes":
            self.outdated.refresh()

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        self._show_page()

    def _show_page(self) -> None:
        review = self._crops
        names = self._project.classes.names
        self.list_name.choose(review.list_name)
        self.label.offer({name: name for name in names})
        self.label.choose(self._state.label)
        self.label.setVisible(len(names) > 1 and review.list_name in ("likeliest", "boxes", "unsorted"))
        self.one_at_a_time.setChecked(review.one_at_a_time)

        is_sequence = len(self._project.frames.sequence(self._state.frame or 0)) > 1
        self._arrange(_STRIP_CELL if is_sequence else 0)
        pairs = zip(review.cards, review.crops, strict=True)
        self.gallery.show_items(
            [GalleryItem(crop, card.caption, card.answer) for card, crop in pairs], review.current
        )
        around = [GalleryItem(crop, f"{n:+}" if n else "now") for n, crop in review.before_and_after]
        self.strip.show_items(around, None)
        self.strip.setVisible(is_sequence)

        self.confirm.setVisible(
            not review.one_at_a_time and self._controller.guide.advice(review) is not None
        )
        self._answers.setVisible(review.one_at_a_time)
        self.finish.setText(
            "Yes, and finish image (F)" if review.finishing_takes_current else "Finish image (F)"
        )
        has_images = not self._state.is_large and review.list_name != "unsorted"
        self.finish.setVisible(has_images)
        self.nothing.setVisible(has_images)
        is_search = review.list_name == "likeliest"
        progress = review.search_progress if is_search else None
        notice = self._project.questions.search.notice() if is_search else None
        self.summary.setText(f"{describe_search(progress)} {notice or ''}".strip())
        if review.list_name == "audit" and review.pages_left:
            pages = counted(review.pages_left, "page")
            self.summary.setText(
                f"About {pages} of candidates, and then whole fields. Counts can skip ahead."
            )
        self.curve.plot(progress.finds if progress else [])
        if review.list_name != "boxes":
            self.outdated.hide()

    def _arrange(self, strip_height: int) -> None:
        review = self._crops
        width = self.width() - 20  # a scroll bar may come
        height = max(self.height() - _CONTROLS_HEIGHT - strip_height, _SMALLEST_CELL)
        columns = max(width // _SMALLEST_CELL, 1)
        side = width // columns
        review.grid_size = columns * min(max(height // side, 1), _MOST_ROWS)
        if review.one_at_a_time:
            self.gallery.arrange(1, 1, min(width, height, _LARGEST_SINGLE))
            return
        # A page that was cut for a larger dock must still be in view as a whole.
        count = max(len(review.cards), review.grid_size)
        while side > _STRIP_CELL / 2 and -(-count // columns) * side > max(height, side):
            columns += 1
            side = width // columns
        self.gallery.arrange(columns, -(-count // columns), side)


class FindsChart(_Chart):
    """Objects found against crops looked at."""

    def __init__(self) -> None:
        super().__init__("Objects found against crops looked at. Where it levels off, few are left.")
        self.setCursor(Qt.CursorShape.ArrowCursor)
        self._finds: Sequence[int] = []

    def plot(self, finds: Sequence[int]) -> None:
        self._finds = finds
        self.setVisible(bool(finds))
        self.update()

    def _draw(self, painter: QPainter) -> tuple[str, str]:
        looks = len(self._finds)
        found = max(self._finds, default=0)
        points = [self._point(n / (looks or 1), y / (found or 1)) for n, y in enumerate([0, *self._finds])]
        painter.setPen(QPen(QColor(RIGHT), 2))
        painter.drawPolyline(QPolygonF(points))
        return f"{found} found", f"in {counted(looks, 'look')}"
