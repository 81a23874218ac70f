"""What a trial gives the agent to act on."""
