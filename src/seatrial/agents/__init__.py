"""Reaching the agent."""
