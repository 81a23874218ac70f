"""Grading by a model: what it is asked, how its answers count, and how far it is trusted."""
