"""The one table of objects, which the canvas and every result read.

`view` says which objects a frame has at one moment. `proposer` is how a frame comes to be shown.
"""
