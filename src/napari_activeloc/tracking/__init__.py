"""Objects followed through a sequence: the user's boxes are keyframes, and the rest is filled in."""
