"""The napari window: layers, gestures, background work and widgets. No other package knows Qt."""
