"""What a verdict is for: `verify`, `rollback`, `--changed`, `notify` and `--watch`."""
