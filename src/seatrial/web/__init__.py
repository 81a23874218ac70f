"""The dashboard: parse a request, call, render."""
