"""Ready-made detectors, which propose before the user has taught anything. They never learn themselves."""
