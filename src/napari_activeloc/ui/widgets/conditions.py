"""The dialog in which wells get their conditions, on a plate map or in a list."""

from __future__ import annotations

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QDialog, QHeaderView, QLineEdit, QTableWidget, QTableWidgetItem, QWidget

from napari_activeloc.measure.wells import NO_CONDITION, plate_shape, row_name
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.ui.widgets.file_dialogs import file_to_open
from napari_activeloc.ui.widgets.parts import Choice, button, column, form, paragraph, row

_WELL = Qt.ItemDataRole.UserRole
_REPEATS = {"wells": "wells", "plates": "plates (separate experiments)"}
_GOLDEN_TURN = 0.618
"""Hues this far apart stay distinct however many there are."""


class ConditionsDialog(QDialog):
    """Every change is stored at once, as one step of undo."""

    def __init__(self, parent: QWidget, controller: ProjectController) -> None:
        super().__init__(parent)
        self.setWindowTitle("Conditions")
        self.resize(760, 500)
        self._controller = controller
        self._counts = controller.project.counts
        self.plate = Choice({}, lambda _: self.refresh())
        self.wells = QTableWidget()
        self.wells.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.wells.itemSelectionChanged.connect(self._await_name)
        self.name = QLineEdit()
        self.name.setPlaceholderText("A condition, such as control")
        self.name.returnPressed.connect(self._assign)
        self.control = Choice({}, self._set_control, "The other conditions are compared with this one.")
        self.repeats = Choice(_REPEATS, self._set_control, "What the tests count as independent repeats.")
        read = button("Read a table…", self._read_table, "A table with the columns well and condition.")
        buttons = [button("Set", self._assign), read, button("Close", self.accept)]
        for each in buttons:
            each.setAutoDefault(False)
        self.setLayout(
            column(
                paragraph("Drag over some wells, type their condition, and press Enter."),
                self.plate,
                self.wells,
                row(self.name, buttons[0]),
                form({"Control": self.control, "Repeats": self.repeats}),
                row(*buttons[1:]),
            )
        )
        controller.results_changed.connect(self._refresh_if_visible)

    def refresh(self) -> None:
        conditions = self._counts.wells.conditions()
        self.control.offer({None: "none"} | {name: name for name in conditions})
        self.control.choose(self._counts.control)
        self.repeats.choose(self._counts.repeats)
        cells = self._lay_out_wells()
        for well in self._counts.wells.listed():
            if well.name in cells:
                item = QTableWidgetItem(well.condition)
                item.setData(_WELL, well.name)
                if well.condition != NO_CONDITION:
                    hue = conditions.index(well.condition) * _GOLDEN_TURN % 1
                    item.setBackground(QColor.fromHsvF(hue, 0.35, 0.95))
                    item.setForeground(QColor("black"))
                self.wells.setItem(*cells[well.name], item)

    def _lay_out_wells(self) -> dict[str, tuple[int, int]]:
        """Returns the (row, column) of each well in view. Wells that are not all on plates make a list."""
        names = [well.name for well in self._counts.wells.listed()]
        locations = self._counts.wells.locations()
        is_plate = len(set(locations.values())) == len(names)
        self.plate.offer({each.plate: each.plate for each in locations.values()})
        self.plate.setVisible(is_plate and len(self.plate.values) > 1)
        if is_plate:
            rows, columns = plate_shape(locations.values())
            row_titles = [row_name(number) for number in range(rows)]
            column_titles = [str(number + 1) for number in range(columns)]
            cells = {
                name: (at.row, at.column) for name, at in locations.items() if at.plate == self.plate.value
            }
        else:
            row_titles = names
            column_titles = ["condition"]
            cells = {name: (number, 0) for number, name in enumerate(names)}
        self.wells.clear()
        self.wells.setRowCount(len(row_titles))
        self.wells.setColumnCount(len(column_titles))
        self.wells.setVerticalHeaderLabels(row_titles)
        self.wells.setHorizontalHeaderLabels(column_titles)
        if header := self.wells.horizontalHeader():
            header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        return cells

    def _refresh_if_visible(self) -> None:
        if self.isVisible():
            self.refresh()

    def _await_name(self) -> None:
        self.name.setFocus()

    def _assign(self) -> None:
        chosen = {item.data(_WELL): self.name.text() for item in self.wells.selectedItems()}
        if chosen and self._controller.commands.edit(lambda: self._counts.wells.set_conditions(chosen)):
            self.name.clear()

    def _set_control(self, _: object) -> None:
        self._controller.commands.edit(
            lambda: self._counts.set_control(self.control.value, self.repeats.value)
        )

    def _read_table(self) -> None:
        def done(unused: list[str]) -> None:
            if unused:
                self._controller.messages.problem(
                    f"No image belongs to these wells: {', '.join(unused[:20])}."
                )

        path = file_to_open(self, "A table of wells and conditions", "Tables (*.csv *.tsv *.txt)")
        if path is not None:
            read = self._counts.wells.read_conditions
            self._controller.commands.start("Reading the table", lambda _: read(path), done)
