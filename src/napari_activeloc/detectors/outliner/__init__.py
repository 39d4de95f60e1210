"""The small network that turns a box into an outline. Running it needs no torch."""
