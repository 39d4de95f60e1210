"""Cost models, threshold models and query modes: pure functions of scores."""
