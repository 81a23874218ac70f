"""Keeping a suite and its judge honest."""
