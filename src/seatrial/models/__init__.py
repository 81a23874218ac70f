"""Talking to models: one client, the simulated user, prices, and the tap that sees an agent's own requests."""
