"""A run, rendered in each format."""
