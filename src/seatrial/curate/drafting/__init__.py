"""New cases, which wait as `drafts` until a person accepts them.

They come from a bad transcript (`promote`, less what is `personal`), from `templates` or from a model's `proposals`.
`written`, `listing` and `yaml_text` read and edit the suite as its author typed it.
"""
