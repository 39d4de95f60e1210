"""The dock and its pages. A page shows what the session holds, and listens to its signals."""
