"""Sits at `seatrial label` as a person would: reads each trial, and then types."""

import json
import subprocess

from harness import Result, lines_of


def typing(project, keys, *args, env=None):
    """Types all the keys ahead."""
    with project.start("label", "suite.json", *args, env=env, stdin=subprocess.PIPE) as process:
        out, err = process.communicate(keys, timeout=120)
    assert process.returncode != 4, err
    return Result(process.returncode, out, err)


def answering(project, answer, *args):
    """`answer(question, trial)` is given the text on the screen. Returns the screen as it was at each prompt."""
    screens, screen, trial = [], "", ""
    with project.start("label", "suite.json", *args, stdin=subprocess.PIPE) as process:
        while character := process.stdout.read(1):
            screen += character
            if screen.endswith(("quit> ", "none)> ")):
                trial = screen[screen.index(" · ") :] if " · " in screen else trial
                question = [line for line in screen.splitlines() if line and not line.startswith(" ")][-1:]
                print(answer(*question, trial) if screen.endswith("quit> ") else "", file=process.stdin, flush=True)
                screens.append(screen)
                screen = ""
        assert process.wait() == 0, process.stderr.read()
    return [*screens, screen]


def saved(project):
    return [json.loads(line) for line in lines_of(project.root / "suite.labels.jsonl")]
