"""A second opinion on a detector's candidates, from their crops.

`embedder` describes a box by its texture and, where torch runs, by a frozen network. `scorer` learns from
those features which boxes are objects. Proposals, the search and the list of mistakes all use these two.
"""
