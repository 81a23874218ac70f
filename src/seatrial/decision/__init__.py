"""From trials to metrics and a verdict. Pure functions, in exact arithmetic."""
