"""The napari window: thin views of `session`, as layers, gestures and widgets. No other package knows Qt."""
