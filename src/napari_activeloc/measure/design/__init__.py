"""The design of an experiment: its samples, their conditions, and what is compared with what."""
