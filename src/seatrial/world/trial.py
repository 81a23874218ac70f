"""The `trial` that agents and checks may ask for."""

from typing import Any


class Trial:
    """One attempt at one case. `index` counts from 0, and `state` is a fresh copy that is free to change."""

    def __init__(self, id: str, case_id: str, index: int, state: Any) -> None:
        self.id = id
        self.case_id = case_id
        self.index = index
        self.state = state
        self.history: list[dict[str, Any]] = []

    def __repr__(self) -> str:
        return f"<Trial {self.index} of {self.case_id}>"
