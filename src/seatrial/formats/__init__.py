"""Outside formats, each read into a transcript in one place."""
