"""An agent that is a program, in any language."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from seatrial.agents.base import MAX_REPLY_BYTES, TOO_LONG, Agent
from seatrial.agents.placeholders import filled
from seatrial.errors import AgentFailed, CannotEvaluate, Refusal, describe
from seatrial.formats.replies import from_text
from seatrial.host import commands, processes
from seatrial.host.logs import Log
from seatrial.host.usercode import settled
from seatrial.values import as_text, clip
from seatrial.world.scene import Scene, Stage


class CommandAgent(Agent):
    def __init__(self, written: dict[str, Any], stage: Stage) -> None:
        self._argv = _anchored(written["command"], stage.folder)
        self._reads_stdin = not {"$input", "$messages"} & set(self._argv)
        self.files = [word for word in set(self._argv) - set(written["command"]) if Path(word).is_file()]
        self.version = version_of(written, stage.folder)

    async def reply(self, given: Any, scene: Scene) -> Any:
        return await settled(self._run(given, scene))

    async def _run(self, given: Any, scene: Scene) -> Any:
        trial, stdout, stderr = scene.trial, bytearray(), Log()

        def answered(data: bytes) -> None:
            stdout.extend(data)
            if len(stdout) > MAX_REPLY_BYTES:
                raise CannotEvaluate(TOO_LONG)

        def complained(data: bytes) -> None:
            stderr.add(data)
            scene.voice.log(data)

        argv = [as_text(word) for word in filled(self._argv, given, trial)]
        stdin = as_text(given).encode() if self._reads_stdin else b""
        try:
            code = await commands.run(argv, trial.workdir, scene.environment(), stdin, answered, complained)
        except (OSError, ValueError) as error:
            raise CannotEvaluate(f"it could not be started: {describe(error)}") from None
        text = stdout.decode(errors="backslashreplace")
        if code or not text.strip():
            scene.voice.log(bytes(stdout))
            ending = processes.ending(code) if code else "exited with nothing on stdout, which is its reply"
            raise AgentFailed(": ".join(filter(None, [f"it {ending}", clip(stderr.last_line(), 300)])))
        return from_text(text.removesuffix("\n").removesuffix("\r"))


def _anchored(argv: list[str], folder: Path) -> list[str]:
    """The program will run in another folder, so what is relative to the suite is made absolute."""
    anchored = [os.path.abspath(folder / word) if word.startswith(("./", "../")) else word for word in argv]  # noqa: PTH100
    for typed, word in zip(argv[1:], anchored[1:], strict=True):
        if typed != word and not Path(word).parent.exists():
            raise Refusal(f"there is no {typed}. Arguments that start with ./ or ../ are relative to the suite file")
    program = shutil.which(anchored[0])
    if not program:
        mend = "Make it executable" if Path(anchored[0]).is_file() else "Install it, or give a path that starts with ./"
        raise Refusal(f"there is no program `{argv[0]}`. {mend}")
    return [str(Path(program).absolute()) if "/" in anchored[0] else anchored[0], *anchored[1:]]


def version_of(written: dict[str, Any], folder: Path) -> str | None:
    if "version" not in written:
        return None
    argv = _anchored(written["version"], folder)
    try:
        done = subprocess.run(argv, capture_output=True, text=True, errors="backslashreplace", timeout=50)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Refusal(f"its `version` command did not finish: {describe(error)}") from None
    if done.returncode:
        raise Refusal(f"its `version` command {processes.ending(done.returncode)}: {clip(done.stderr.strip(), 200)}")
    return clip((done.stdout.strip() or done.stderr.strip()).partition("\n")[0], 200)
