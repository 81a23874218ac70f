"""One module for each part of the dashboard. A page is a plain function of a `Visit`, and runs in a thread."""
