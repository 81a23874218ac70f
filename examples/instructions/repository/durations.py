"""Durations as people type them."""

SECONDS = {"s": 1, "m": 60}
