"""What the window does, without Qt or napari: its state, click rules, reviews and background tasks.

Everything here is used from one thread, the main one, and its signals are emitted there.
"""
