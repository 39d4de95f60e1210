"""From boxes to answers: counts, wells, audits, tracks, events and evaluation."""
