"""Talking to models: one client, and the tap that sees an agent's own requests."""
