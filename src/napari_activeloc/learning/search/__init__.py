"""Finding rare objects through pages of crops.

1. A detector gives many weak candidates in a growing share of the collection (`pool`).
2. Each candidate's crop is described once, by its texture and a frozen network (`features`).
3. After every page, a kernel ridge regression on those vectors learns all the answers anew, in a fraction of
   a second. A logistic regression joins its score with the detector's into a probability (`ranking`).

`class_search` runs these for one class. `mistakes` uses the same vectors to judge boxes that exist.
"""
