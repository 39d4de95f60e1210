"""The dock and its pages, one widget a file. They show a `Session` and pass on what the user does."""
