"""Scans: what the models find in each frame.

`units` cuts frames into units and scans one, with no project. `scanner` keeps a project's stored scans up to
date, and is the only part that learns, scans or writes. `stored` and `shown` only read.
"""
