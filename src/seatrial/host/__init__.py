"""Where a run happens: processes, files, git, databases, HTTP, secrets and the user's code."""
