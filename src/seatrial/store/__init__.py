"""Saved runs."""

VARIABLE = "SEATRIAL_STORE"
