"""The dialog in which wells get their conditions, on a plate map or in a list."""

from __future__ import annotations

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QDialog, QHeaderView, QLabel, QLineEdit, QTableWidget, QTableWidgetItem, QWidget

from napari_activeloc.measure.design.design import WELLS
from napari_activeloc.measure.design.roles import ROLES, Role, plural
from napari_activeloc.measure.design.samples import NO_CONDITION
from napari_activeloc.measure.wells import plate_shape, row_name
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.ui.widgets.file_dialogs import file_to_open
from napari_activeloc.ui.widgets.parts import Choice, button, column, form, paragraph, row, tooltip

_WELL = Qt.ItemDataRole.UserRole
_GOLDEN_TURN = 0.618
"""Hues this far apart stay distinct however many there are."""


class ConditionsDialog(QDialog):
    """Every change is stored at once, as one step of undo."""

    def __init__(self, parent: QWidget, controller: ProjectController) -> None:
        super().__init__(parent)
        self.setWindowTitle("Conditions")
        self.resize(820, 600)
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
        self.repeats = Choice({}, self._set_repeats, "What the means and tests count as independent repeats.")
        self.design = paragraph(bold=True)
        self._instruction = paragraph()
        self.roles: dict[str, Choice] = {}
        self._roles_form = form({})
        read = button(
            "Read a table…",
            self._read_table,
            "A list of wells with a column for each factor, or the grid of a plate.",
        )
        buttons = [button("Set", self._assign), read, button("Close", self.accept)]
        for each in buttons:
            each.setAutoDefault(False)
        self.setLayout(
            column(
                self.design,
                self._instruction,
                self.plate,
                self.wells,
                row(self.name, buttons[0]),
                form({"Control": self.control, "Repeats": self.repeats}),
                self._roles_form,
                row(*buttons[1:]),
            )
        )
        controller.results_changed.connect(self._refresh_if_visible)

    def refresh(self) -> None:
        design = self._counts.design
        conditions = {name: number for number, name in enumerate(design.conditions)}
        self.design.setText(design.sentence)
        self._instruction.setText(
            f"Drag over some {plural(design.sample_word)}, type their condition, and press Enter."
        )
        self._show_roles()
        self.control.offer({None: "none"} | {name: name for name in design.treatments})
        self.repeats.offer(
            {name: name for name in design.repeat_choices} | {WELLS: plural(design.sample_word)}
        )
        self.control.choose(self._counts.control)
        self.repeats.choose(self._counts.repeats)
        cells = self._lay_out_wells()
        for well in self._counts.wells.listed():
            if well.name in cells:
                item = QTableWidgetItem(well.condition)
                item.setToolTip(tooltip(well.condition))
                item.setData(_WELL, well.name)
                if well.condition != NO_CONDITION:
                    hue = conditions[well.condition] * _GOLDEN_TURN % 1
                    item.setBackground(QColor.fromHsvF(hue, 0.35, 0.95))
                    item.setForeground(QColor("black"))
                self.wells.setItem(*cells[well.name], item)

    def _show_roles(self) -> None:
        columns = self._counts.wells.columns
        if list(columns) != list(self.roles):
            while self._roles_form.rowCount():
                self._roles_form.removeRow(0)
            self.roles = {title: Choice(ROLES, partial(self._set_role, title)) for title in columns}
            for title, choice in self.roles.items():
                label = QLabel(f"The column {title:.40} is")
                label.setTextFormat(Qt.TextFormat.PlainText)
                self._roles_form.addRow(label, choice)
        for title, role in columns.items():
            self.roles[title].choose(role)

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

    def _set_control(self, control: str | None) -> None:
        self._controller.commands.edit(lambda: self._counts.set_control(control))

    def _set_repeats(self, repeats: str) -> None:
        self._controller.commands.edit(lambda: self._counts.set_control(self._counts.control, repeats))

    def _set_role(self, title: str, role: Role) -> None:
        self._controller.commands.edit(lambda: self._counts.wells.set_role(title, role))

    def _read_table(self) -> None:
        def done(unused: list[str]) -> None:
            if unused:
                self._controller.messages.problem(
                    f"No image belongs to these wells: {', '.join(unused[:20])}."
                )

        path = file_to_open(self, "A table of wells and conditions", "Tables (*.xlsx *.csv *.tsv *.txt)")
        if path is not None:
            read = self._counts.wells.read_conditions
            self._controller.commands.start("Reading the table", lambda _: read(path), done)
