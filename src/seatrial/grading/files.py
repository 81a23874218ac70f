"""Checks on the working folder."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from seatrial.errors import CannotEvaluate, Refusal, describe
from seatrial.grading.evidence import Evidence
from seatrial.host import processes
from seatrial.host.logs import Log
from seatrial.host.usercode import settled
from seatrial.patterns.matcher import ABSENT, match
from seatrial.values import brief, clip, parsed

_LARGEST = 16_000_000


async def files(patterns: dict[str, Any], evidence: Evidence) -> str | None:
    for name, pattern in patterns.items():
        text = await evidence.observe(f"file {name}", partial(_read, name, evidence))
        value = ABSENT if text is None else text if _wants_text(pattern) else _parsed(name, text)
        if text is not None and value is ABSENT:
            return f"{name} is {brief(text)}, which does not parse as its name says it should"
        if mismatch := match(pattern, value):
            return f"in {name}, {mismatch.describe('its content')}" if mismatch.path else mismatch.describe(name)
    return None


async def command(argv: list[str], evidence: Evidence) -> str | None:
    shown = " ".join(argv)
    code, last_line = await evidence.observe(f"command {argv}", partial(_run, argv, evidence))
    if code == 0:
        return None
    return ": ".join(filter(None, [f"`{clip(shown, 100)}` {processes.ending(code)}", last_line]))


def _read(name: str, evidence: Evidence) -> str | None:
    path = evidence.trial.workdir / name
    if not os.path.lexists(path):
        return None
    if not path.is_file():
        return ""  # A folder has no content, but is not absent.
    if path.stat().st_size > _LARGEST:
        raise CannotEvaluate(f"{path.name} is over {_LARGEST // 10**6} MB. Check it with `command`")
    return path.read_text(encoding="utf-8-sig", errors="backslashreplace")


def _wants_text(pattern: Any) -> bool:
    if not isinstance(pattern, dict):
        return isinstance(pattern, str)
    return bool(pattern.keys() & {"$contains", "$regex", "$absent"}) or _wants_text(pattern.get("$not"))


def _parsed(name: str, text: str) -> Any:
    if name.lower().endswith(".json"):
        return parsed(text, default=ABSENT)
    if not name.lower().endswith((".yaml", ".yml")):
        return text
    from seatrial.suite.documents import Document

    try:
        return Document(name, Path(), text, ours=False).parse()
    except Refusal:
        return ABSENT


async def _run(argv: list[str], evidence: Evidence) -> tuple[int, str]:
    from seatrial.host import commands

    scene, output = evidence.scene, Log()
    # A grader that is kept beside the suite is out of the agent's reach.
    beside = {word: scene.stage.folder / word for word in argv if word.startswith(("./", "../"))}
    words = [str(beside[word]) if word in beside and beside[word].is_file() else word for word in argv]
    try:
        code = await settled(commands.run(words, scene.workdir.path, scene.environment(), b"", output.add, output.add))
    except OSError as error:
        if words[0].startswith("./"):
            return 127, describe(error)  # The agent was to have made it.
        raise CannotEvaluate(f"`{argv[0]}` could not be started: {error.strerror}") from None
    if code:
        scene.voice.log(f"$ {' '.join(argv)}\n{output.text()}".encode())
    return code, clip(output.last_line(), 300) if code else ""
