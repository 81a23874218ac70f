"""Runs in the trial's working folder, after the agent."""

from runpy import run_path

slug = run_path("slug_example.py")["slugify"]("Hello, World!")
assert slug == "hello-world", slug
