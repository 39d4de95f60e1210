"""From boxes to answers: evaluation, counts, intervals and links over time. Pure functions of arrays."""
