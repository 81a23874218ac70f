"""All that is shown to a person or written for a program.

A run: `summary`, `trials` and `comparison` for the terminal, and `structured`, `junit`, `markdown`, `page`, `github`
and `slack` for the other formats. They say the same through `digest`.
Other commands: `calibration`, `forecast`, `health`, `history` and `recorded`.
The dashboard: `narrowing`, `sides` and `trends`.
Text: `lines`, `escapes`, `differences` and `templating`.
"""
