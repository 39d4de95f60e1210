"""How a project announces its changes."""

from psygnal import Signal, SignalGroup


class ProjectEvents(SignalGroup):
    """Each signal comes after the change is stored, in the thread that made it."""

    work = Signal(list)
    """After an edit, an undo or a redo, with the frames that it touched. A group of edits gives one."""
    classes = Signal()
    """A class was added, renamed, restyled or merged. It comes just before `work`."""
    areas = Signal()
    """An area to work in or to ignore came or went. It comes just before `work`."""
    settings = Signal()
    images = Signal()
    """The images were relinked or laid out anew, so frame numbers may differ."""
    models = Signal()
    """A model is finished, or the network has started or stopped training. A listener must not wait."""
    tiles = Signal(int)
    """A tile of this frame was scanned and stored. `predictions` follows when the scan ends."""
    predictions = Signal()
    """Stored predictions were made or renewed."""
