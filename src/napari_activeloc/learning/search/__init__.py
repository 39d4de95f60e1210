"""Finding rare objects through pages of crops.

1. A detector gives many weak candidates in a growing share of the collection (`pool`).
2. Each candidate's crop is described once, as for the scorer (`crops.embedder`).
3. After every page, the scorer's regression learns all the answers anew, in a fraction of a second
   (`ranking`).

`class_search` runs these for one class. `mistakes` uses the same regression on boxes that exist.
"""
