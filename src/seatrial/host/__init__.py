"""The machine that a run happens on: its processes, its git repository, its secrets and the user's code."""
