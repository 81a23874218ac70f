"""What a trial gives the agent to act on: its state, its tools and its working folder."""
