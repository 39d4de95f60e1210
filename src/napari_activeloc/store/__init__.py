"""The project file: one SQLite database with the user's work, its history and the models."""
