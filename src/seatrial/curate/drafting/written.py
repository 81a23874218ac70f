"""A suite's keys and cases as they were typed, for new cases to copy from."""

from typing import Any

from seatrial.suite.documents import Document
from seatrial.suite.entries import entries
from seatrial.suite.model import Suite
from seatrial.suite.shapes import Context
from seatrial.values import as_text


class Written:
    def __init__(self, suite: Suite) -> None:
        document = suite.source
        assert isinstance(document, Document)
        self.keys: dict[str, Any] = document.parse()
        self.defaults: dict[str, Any] = self.keys.get("defaults", {})
        listed = entries(self.keys["cases"], Context(document, document, {}, {}))
        self.cases: dict[str, dict[str, Any]] = {as_text(case["id"]): case for case, *_ in listed}
        self.has_judge = bool(self.keys.get("judge") or self.defaults.get("judge"))

    def own_tools(self, case: dict[str, Any]) -> dict[str, Any]:
        return dict(case.get("tools", self.defaults.get("tools", {})))

    def tools(self, case: dict[str, Any]) -> dict[str, Any]:
        return dict(self.keys.get("tools", {})) | self.own_tools(case)

    def with_tools(self, case: dict[str, Any], behaviours: dict[str, dict[str, Any]]) -> dict[str, Any]:
        """The case with other behaviours for some tools, of which a model is still told the same."""
        declared, tools = self.tools(case), self.own_tools(case)
        for name, behaviour in behaviours.items():
            told = {key: value for key, value in declared.get(name, {}).items() if key in ("description", "parameters")}
            tools[name] = told | behaviour
        return case | {"tools": tools} if behaviours else case
