"""What a verdict is for: `verify`, `rollback`, `notify` and `--watch`."""
