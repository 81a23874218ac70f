"""What a new user starts from: the demo, and the files that `init` writes."""
